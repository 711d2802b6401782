"""RecBole's own ways of building, loading and asking a model, used on ours."""

import pickle
from pathlib import Path

import pytest
import torch
from helpers import INTERVENED, QUICK, build, same_weights, trained, walks
from recbole.config import Config as RecBoleConfig
from recbole.quick_start import load_data_and_model
from recbole.trainer import Trainer as RecBoleTrainer
from recbole.utils.case_study import full_sort_topk

import recbole_debias
from recbole_debias import InputError
from recbole_debias.config import Config
from recbole_debias.data import create_dataset, data_preparation
from recbole_debias.trainer import Trainer, build_trainer


@pytest.mark.parametrize("model", ["Vanilla", "BPR"])
def test_a_loaded_run_gives_recboles_case_study_our_lists(clicks, model):
    result = recbole_debias.run(model, clicks, output="run", epochs=1, **QUICK)
    for users in (["u3"], ["u3", "u8"]):
        config, loaded, dataset, _, _, test = load_data_and_model("run/measured.safetensors")
        _, items = full_sort_topk(dataset.token2id("user_id", users), loaded, test, 5)
        expected = recbole_debias.load("run").recommend(users, top=5, exclude="train,valid")
        assert dataset.id2token("item_id", items).ravel().tolist() == expected["item_id"].tolist()
    assert Trainer(config, loaded).evaluate(test) == result["test_result"]
    with pytest.raises(InputError, match="seen the test rows"):
        load_data_and_model("run/refit.safetensors")


def test_the_case_study_takes_a_sequential_model():
    trainer, _, _, test = build("DCRec", walks(users=20), MAX_ITEM_LIST_LENGTH=6)
    assert full_sort_topk([1, 2], trainer.model, test, 3)[1].shape == (2, 3)


def test_resume_checkpoint_continues_from_the_saved_model_file(clicks):
    first, train, valid, _ = build("Vanilla", clicks, epochs=2)
    first.fit(train, valid)
    second, train, valid, _ = build("Vanilla", clicks, epochs=4)
    second.resume_checkpoint(first.saved_model_file)
    assert second.start_epoch == 2
    second.fit(train, valid)
    assert same_weights(second.model, trained("Vanilla", clicks, epochs=4)[0].model)
    with pytest.raises(InputError, match="run of Vanilla, not of MF"):
        build("MF", clicks)[0].resume_checkpoint(first.saved_model_file)


def test_resume_checkpoint_continues_a_finished_run_from_its_best_epoch(clicks):
    result = recbole_debias.run("Vanilla", clicks, output="run", epochs=2, **QUICK | INTERVENED)
    trainer, train, valid, test = build("Vanilla", clicks, epochs=4, **INTERVENED)
    trainer.resume_checkpoint("run")
    assert trainer.evaluate(test) == result["test_result"]
    assert trainer.fit(train, valid)[0] > result["best_valid_score"]
    assert [entry["epoch"] for entry in trainer.history] == [0, 1, 2, 3]


def test_recboles_trainer_loads_its_own_checkpoint_and_no_other():
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model

    class Trap:
        def __reduce__(self):
            return open, ("unpickled", "w")

    config = RecBoleConfig("BPR", "ml-100k", None, {"gpu_id": "", "user_inter_num_interval": "[20,21]"})
    train, _, test = data_preparation(config, create_dataset(config))
    trainer = RecBoleTrainer(config, get_model("BPR")(config, train.dataset))
    trainer._save_checkpoint(0)
    saved = trainer.model.item_embedding.weight.detach().clone()
    trainer.model.item_embedding.weight.data.zero_()
    trainer.evaluate(test)
    assert torch.equal(trainer.model.item_embedding.weight, saved)
    torch.save(Trap(), trainer.saved_model_file)
    with pytest.raises(pickle.UnpicklingError):
        trainer.evaluate(test)
    assert not Path("unpickled").exists()


def test_assigned_settings_are_trained_with_and_stored(clicks):
    config = Config("Vanilla", clicks, None, QUICK | {"epochs": 1, "output": "run"})
    train, valid, _ = data_preparation(config, create_dataset(config))
    config["weight_decay"], config["embedding_size"] = 0.5, 8
    trainer = build_trainer(config, train.dataset)
    trainer.fit(train, valid)
    assert trainer.optimizer.decay == 0.5
    assert recbole_debias.load("run").vectors().items.shape[1] == 8


@pytest.mark.parametrize(
    ("model", "key", "value", "reader"),
    [
        ("Vanilla", "embedding_size", 8, "model"),
        ("BPR", "embedding_size", 8, "model"),
        ("Vanilla", "user_sample", 9, "data set"),
        ("Vanilla", "train_batch_size", 9, "loader"),
        ("Vanilla", "learning_rate", 0.5, "trainer"),
    ],
)
def test_a_setting_that_is_assigned_too_late_is_refused(clicks, model, key, value, reader):
    trainer, train, valid, _ = build(model, clicks, epochs=1)
    trainer.config[key] = value
    with pytest.raises(InputError, match=f"'{key}' was changed after the {reader} was built"):
        trainer.fit(train, valid)


def test_a_setting_that_is_edited_in_place_is_refused(clicks):
    trainer, train, valid, _ = build("Vanilla", clicks, epochs=1)
    trainer.config["eval_args"]["cap"] = 0.5
    with pytest.raises(InputError, match="'eval_args' was edited in place"):
        trainer.fit(train, valid)
