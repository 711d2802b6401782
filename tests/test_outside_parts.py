"""The split, the sampler and the metrics of docs/extending-parts.md, which the package knows nothing of."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import QUICK, ROOT, build, rows_of

import recbole_debias
from recbole_debias import InputError, registry
from recbole_debias.config import Config
from recbole_debias.sampler import NegativeSampler
from recbole_debias.sampler.distributions import Uniform
from recbole_debias.splits import Split

PAGE = (ROOT / "docs" / "extending-parts.md").read_text("utf-8")
KINDS = (registry.splits, registry.samplers, registry.metrics)
AT_RANDOM = {"split": {"AtRandom": [0.5, 0.25, 0.25]}}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def forget_outsiders():
    for kind in KINDS:
        for name in kind.outsiders():
            del kind._loaded[name]


@pytest.fixture(autouse=True)
def parts_file(empty_working_folder):
    Path("parts.py").write_text("\n\n".join(blocks("python")))
    yield
    forget_outsiders()


@pytest.fixture
def registered(parts_file):
    registry.splits.admit("parts.py:AtRandom")
    registry.samplers.admit("parts.py:LogPopularity")
    registry.metrics.admit("parts.py:Novelty")
    registry.metrics.admit("parts.py:Misses")


def test_the_pages_commands_run(command, clicks):
    clicks.to_csv("clicks.csv", index=False)
    for line in "".join(blocks("sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line)[1:]
        quickly = ["--epochs=1", "--threads=1", "--references=false"] if words[0] == "run" else []
        status, printed, errors = command(*words, *quickly)
        assert status == 0, f"{line}\n{errors}"
        forget_outsiders()  # As if each command were a process of its own.
    assert "novelty" in printed
    result = json.loads(Path("mine/result.json").read_text())
    assert (result["split_method"], result["valid_metric"].lower()) == ("AtRandom [0.8, 0.1, 0.1]", "misses@20")


def test_an_outside_split_gives_the_parts_and_follows_the_seed(registered, clicks):
    rows = rows_of(clicks, eval_args=AT_RANDOM)
    assert np.bincount(rows.part) / len(clicks) == pytest.approx([0.5, 0.25, 0.25], abs=0.03)
    assert rows.method == "AtRandom [0.5, 0.25, 0.25]"
    assert rows_of(clicks, eval_args=AT_RANDOM).fingerprint() == rows.fingerprint()
    assert rows_of(clicks, eval_args=AT_RANDOM, split_seed=1).fingerprint() != rows.fingerprint()


@pytest.mark.parametrize(
    ("model", "eval_args", "message"),
    [
        ("Vanilla", {"split": {"AtRandom": [1, 1]}}, "AtRandom takes 3 shares"),
        ("Vanilla", {"split": "AtRandom"}, "AtRandom takes 3 shares"),
        ("Vanilla", {"split": {"AtRandon": [1, 1, 1]}}, "Did you mean 'AtRandom'"),
        ("Vanilla", {"split": {"auto": [1, 1, 1]}}, "auto takes no shares"),
        ("Vanilla", AT_RANDOM | {"cap": 0.5}, "cap belongs to the intervened splits"),
        ("DCRec", AT_RANDOM, "DCRec is sequential"),
    ],
)
def test_a_split_that_does_not_fit_is_refused(registered, clicks, model, eval_args, message):
    with pytest.raises(InputError, match=message):
        rows_of(clicks, model, eval_args=eval_args)


@pytest.mark.parametrize("parts", [lambda size: np.arange(size - 1) % 3, lambda size: np.arange(size) % 4])
def test_a_split_must_give_each_like_a_part(clicks, parts):
    registry.splits.register(type("Broken", (Split,), {"parts": lambda self, likes, rng: parts(len(likes))}))
    with pytest.raises(InputError, match="The split Broken must give Part.TRAIN"):
        rows_of(clicks, eval_args={"split": {"Broken": [1, 1, 1]}})


def test_an_outside_sampler_draws_by_its_weights(registered, clicks):
    sampling = {"distribution": "LogPopularity", "sample_num": 200}
    train = build("Vanilla", clicks, train_neg_sample_args=sampling)[1]
    rows = train.dataset.rows
    chances = np.log(2 + rows.popularity) * (rows.train.toarray() == 0)
    chances[:, 0] = 0
    expected = rows.activity @ (chances / chances.sum(1, keepdims=True)) * 200
    drawn = np.bincount(np.concatenate([batch["neg_item_id"].ravel() for batch in train]))
    assert drawn == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("weights", [lambda counts: counts[1:], lambda counts: -counts, lambda counts: counts + np.inf])
def test_a_sampler_must_give_each_item_a_weight(clicks, weights):
    registry.samplers.register(type("Broken", (NegativeSampler,), {"weights": lambda self: weights(self.counts)}))
    with pytest.raises(InputError, match="The sampler Broken must give 121 weights"):
        build("Vanilla", clicks, train_neg_sample_args={"distribution": "Broken"})


def test_a_sampler_may_draw_by_itself_but_only_items(clicks):
    def first_batch(item):
        class Always(Uniform):
            def sample(self, count, margin_scale, device):
                return torch.full((self.train.nnz, count), item, device=device)

        registry.samplers.register(Always)
        return next(iter(build("Vanilla", clicks, train_neg_sample_args={"distribution": "Always"})[1]))

    assert (first_batch(120)["neg_item_id"] == 120).all()
    with pytest.raises(InputError, match="The sampler Always must give a tensor of items"):
        first_batch(121)


@pytest.mark.parametrize("model", ["Vanilla", "BPR"])
def test_an_outside_metric_chooses_the_epoch(registered, clicks, model):
    settings = QUICK | {"epochs": 4, "learning_rate": 0.02, "metrics": ["Hit"], "topk": [5]}
    result = recbole_debias.run(model, clicks, saved=False, valid_metric="misses@5", **settings)
    misses = [entry["valid"] for entry in result["history"]]
    assert result["best_valid_score"] == pytest.approx(min(misses), abs=1e-4)
    assert min(misses) < max(misses) - 0.01
    assert result["test_result"]["misses@5"] == pytest.approx(1 - result["test_result"]["hit@5"], abs=2e-4)


def test_a_metric_must_give_a_number_under_a_free_name(clicks):
    def EachUser(lists, k):
        return lists.recall(k)

    def NDCG(lists, k):
        return 0

    registry.metrics.register(EachUser)
    with pytest.raises(InputError, match="The metric EachUser must give one finite number"):
        recbole_debias.run("Vanilla", clicks, saved=False, epochs=1, metrics=["EachUser"], **QUICK)
    registry.metrics.register(NDCG)
    with pytest.raises(InputError, match="RecBole has a metric named NDCG already"):
        Config("Vanilla")


def test_a_run_serves_where_its_outside_parts_are_unknown(registered, clicks):
    settings = {"eval_args": AT_RANDOM, "train_neg_sample_args": {"distribution": "LogPopularity"}}
    result = recbole_debias.run("Vanilla", clicks, epochs=1, output="mine", metrics=["Novelty"], **settings | QUICK)
    lists = recbole_debias.Run("mine").recommend(top=3)
    forget_outsiders()
    assert recbole_debias.Run("mine").recommend(top=3).equals(lists)
    assert recbole_debias.Run("mine", metrics=["Recall"]).evaluate()["recall@20"] == result["test_result"]["recall@20"]
    with pytest.raises(InputError, match="FILE.py:Novelty"):
        recbole_debias.Run("mine").evaluate()
