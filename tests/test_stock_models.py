"""RecBole's own models in our commands: each works, or is refused before training."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from helpers import QUICK, planted, trained, write_parts

import recbole_debias
from recbole_debias import InputError
from recbole_debias.trainer import Trainer

SMALL = QUICK | {"epochs": 3, "topk": [5], "valid_metric": "Recall@5", "MAX_ITEM_LIST_LENGTH": 6}
DATA = planted(users=30, items=40, groups=2, each=8)


def test_pop_ranks_by_training_counts():
    train = [("a", "z"), ("b", "z"), ("c", "z"), ("d", "x"), ("e", "y")]
    data = write_parts("pop", train=train, valid=[("d", "z")], test=[("e", "z")])
    trainer, test = trained("Pop", data, topk=[1], valid_metric="Recall@1")
    assert trainer.model.item_cnt.flatten().tolist() == [0, 1, 1, 3]
    assert trainer.evaluate(test)["recall@1"] == 1


def test_random_gives_each_user_their_own_lasting_list(clicks):
    result = recbole_debias.run("Random", clicks, output="run", **SMALL)
    assert result["test_result"]["coverage@5"] > 0.95
    run = recbole_debias.load("run")
    lists = run.recommend(top=5).groupby("user_id")["item_id"].agg(tuple)
    assert lists.nunique() == len(lists)
    assert tuple(run.recommend(["u7"], top=5)["item_id"]) == lists["u7"]


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        *((model, {}) for model in ("DMF", "ADMMSLIM", "TransRec", "SINE", "LINE")),
        ("ConvNCF", {"cnn_channels": [1, 2, 2, 2, 2]}),
        ("RecVAE", {"hidden_dimension": 8, "latent_dimension": 4}),
        ("MultiVAE", {"mlp_hidden_size": [8], "total_anneal_steps": 10}),
        ("DiffRec", {"dims_dnn": [8], "history_num_per_term": 2}),
        ("SASRec", {"loss_type": "BPR", "n_layers": 1}),
        ("Vanilla", {"learner": "adamw"}),
    ],
)
def test_a_model_runs_reopens_and_resumes_exactly(model, settings, monkeypatch):
    whole = recbole_debias.run(model, DATA, output="whole", **SMALL, **settings)
    assert recbole_debias.load("whole").evaluate() == whole["test_result"]
    end_epoch = Trainer._end_epoch

    def interrupted(trainer, **options):
        end_epoch(trainer, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_end_epoch", interrupted)
        recbole_debias.run(model, DATA, output="halves", **SMALL, **settings)
    resumed = recbole_debias.run(output="halves", resume=True, threads=1, use_gpu=False)
    assert (resumed["history"], resumed["test_result"]) == (whole["history"], whole["test_result"])


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("RaCT", {}, "pickled checkpoints"),
        ("DIN", {}, "user and item features"),
        ("SASRecF", {}, "item features"),
        ("NCL", {}, "num_clusters" if find_spec("faiss") else "faiss-cpu"),
        ("LDiffRec", {"n_cate": 2}, "unpickles"),
        ("BERT4Rec", {"mask_ratio": 0.1}, "would mask no item"),
        ("DGCF", {}, "more distinct users or items"),
        ("BPR", {"learner": "sparse_adam"}, "dense gradients"),
        ("ConvNCF", {"train_method": "after_pretrain", "pre_model_path": "missing"}, "No such file"),
        pytest.param(
            "BPR",
            {"log_wandb": True},
            "install wandb",
            marks=pytest.mark.skipif(bool(find_spec("wandb")), reason="installed"),
        ),
    ],
)
def test_what_cannot_work_is_refused_before_training(model, settings, cause):
    with pytest.raises(InputError, match=cause):
        recbole_debias.run(model, DATA, **SMALL, **settings)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("model", "settings"), [("BPR", {}), ("EASE", {}), ("BPR", {"train_neg_sample_args.distribution": "popularity"})]
)
def test_a_user_may_have_every_item(model, settings):
    bot = pd.DataFrame({"user_id": "bot", "item_id": DATA["item_id"].unique(), "timestamp": 1_600_000_000})
    recbole_debias.run(model, pd.concat([DATA, bot]), output="run", **SMALL | {"refit": True}, **settings)
    assert len(recbole_debias.load("run").recommend(["u0"], top=5)) == 5


def test_line_refuses_an_item_that_every_user_has():
    hit = DATA.drop_duplicates("user_id").assign(item_id="hit")
    with pytest.raises(InputError, match="Every user has the item 'hit'"):
        recbole_debias.run("LINE", pd.concat([DATA, hit]), **SMALL | {"refit": True})
