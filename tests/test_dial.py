"""The dial: its formula, its fit, its prices and its budget, and what a run does with it."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, QUICK, ROOT, rows_of, shop, write_parts
from hypothesis import given, settings
from hypothesis import strategies as st
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array

import recbole_debias
from recbole_debias import InputError
from recbole_debias.calibration.likelihood import fit_setting
from recbole_debias.calibration.tracing import trace_curve
from recbole_debias.config import Config
from recbole_debias.data.queries import Queries
from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.bias import gini, top_share
from recbole_debias.experiment.plan import read_experiment, variants
from recbole_debias.kernels.rerank import rerank
from recbole_debias.ranking.curve import Curve, Point
from recbole_debias.ranking.dial import Setting, unpriced_dial
from recbole_debias.ranking.prices import work_out
from recbole_debias.settings import layers
from recbole_debias.settings.files import shipped
from recbole_debias.trainer.base import BaseTrainer


def test_the_formula_by_hand():
    """Item a has likes of ages 0 and 2, b one of age 4, and c none yet."""
    data = pd.DataFrame(
        [("u", "a", 5), ("v", "a", 3), ("u", "b", 1), ("v", "b", 11), ("v", "c", 21)], columns=["user", "item", "time"]
    )
    rows = rows_of(data, eval_args={"split": {"TS": [10, 20]}})
    setting = Setting(floor=0.5, discount=2, distrust=3, trend=0.1, half_life=2)
    final = unpriced_dial(setting, rows, CPU).applied_to(torch.tensor([[0, 1.5, -7, 9]]))[0, 1:]
    a = math.log(2) - 2 * math.log(2) - 3 / 2 + 0.1 * math.log((1.5 + 1) / 2)
    b = math.log(0.5) - 3 + 0.1 * math.log(0.25 + 1)
    assert final.tolist() == pytest.approx([a, b, -math.inf])


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 12))
def test_reranking_matches_a_sort(seed, width, k):
    rng = np.random.default_rng(seed)
    items = np.argsort(rng.random((5, 40)), 1)[:, :width].astype(np.int32)
    scores, offsets = rng.integers(4, size=items.shape).astype(np.float32), rng.integers(3, size=40).astype(np.float32)
    for best, own, values in zip(rerank(items, scores, offsets, k), items, scores + offsets[items], strict=True):
        expected = [item for item in own[np.argsort(-values, kind="stable")] if item]
        assert best.tolist() == (expected + [0] * k)[:k]


class World:
    """Users pick items by a softmax of their taste plus `fame` times the log of the item's count."""

    def __init__(self, fame, users=1500, items=1200, likes=4):
        rng = np.random.default_rng(0)
        counts = np.r_[0, np.maximum(1, 300 / np.arange(1, items) ** 0.7).astype(int)]
        item = np.repeat(np.arange(items, dtype=np.int32), counts)
        names = [str(number) for number in range(users)]
        flags = np.zeros(len(item), np.int8), np.ones(len(item), bool)
        self.rows = Rows(np.ones_like(item), item, *flags, names, names[:items])
        self.taste = torch.from_numpy(rng.normal(size=(users, 4)) @ rng.normal(size=(4, items)) * 0.7).float()
        liking = self.taste.numpy() + fame * np.log(np.maximum(counts, 1)) + rng.gumbel(size=(users, items))
        picks = np.sort(1 + np.argsort(-liking[:, 1:], 1)[:, :likes], 1).astype(np.int32)
        targets = csr_array((np.ones(picks.size), picks.ravel(), np.arange(users + 1) * likes), (users, items))
        ids = np.arange(users)
        self.queries = Queries(Interaction({"user": torch.from_numpy(ids)}), ids, csr_array((users, items)), targets)

    def scorer(self, change=lambda scores: scores):
        return lambda queries: change(self.taste[queries["user"]])

    def curve(self, queries=None):
        queries = queries or self.queries
        fit = fit_setting(self.scorer(), queries, self.rows, False, 2, CPU)
        return trace_curve(self.scorer(), fit, queries, self.queries, self.rows, Accuracy("recall", 10), CPU)


@pytest.fixture(scope="module")
def famous():
    return World(fame=1)


@pytest.mark.parametrize("scale", [1, 0.001, 500])
def test_the_fit_finds_planted_popularity_on_any_scale(famous, scale):
    fit = fit_setting(famous.scorer(lambda scores: scores * scale), famous.queries, famous.rows, True, 2, CPU)
    assert fit.setting.floor is None
    assert (fit.setting.discount / scale, fit.unit / scale) == pytest.approx((-1, 1), abs=0.15)


def test_the_fit_takes_the_logarithm_of_scores_that_are_chances(famous):
    fit = fit_setting(famous.scorer(torch.exp), famous.queries, famous.rows, True, 2, CPU)
    assert fit.setting.floor > 0
    assert fit.setting.discount == pytest.approx(-1, abs=0.25)


def test_the_fit_sees_past_lists_that_hold_only_one_row_items():
    world = World(fame=1, items=1500)
    world.rows.popularity[1000:] = 1
    inflated = world.scorer(lambda scores: scores + 30 * torch.from_numpy(world.rows.popularity == 1))
    setting = fit_setting(inflated, world.queries, world.rows, False, 2, CPU).setting
    lists = unpriced_dial(setting, world.rows, CPU).applied_to(inflated(world.queries.inputs))[:, 1:].topk(10).indices
    assert setting.distrust > 0
    assert np.mean(world.rows.popularity[1 + lists] == 1) < 0.1


def test_noise_does_not_beat_no_change_and_too_few_hits_buy_nothing(famous):
    assert World(fame=0).curve().points[0].setting == Setting()
    few = famous.curve(famous.queries.sample(25))
    assert [point.setting for point in few.points] == [Setting()]


def test_the_curve_agrees_with_ranking_every_item(famous):
    """At a high price, lists reach far past each user's first shortlist."""
    curve, targets = famous.curve(), famous.queries.targets
    assert curve.points[0].setting.discount < -0.8
    for point in (curve.within(0.05), curve.within(0.4)):
        dial = work_out(point.setting, famous.scorer(), famous.queries, famous.rows, 10, CPU)
        lists = 1 + dial.applied_to(famous.taste)[:, 1:].topk(10).indices.numpy()
        assert point.setting.price > 0
        assert Accuracy("recall", 10).by_query(lists, targets).mean() == pytest.approx(point.score, rel=0.03)
        assert top_share(np.bincount(lists.ravel(), minlength=1200)[1:]) == pytest.approx(point.top_share, rel=0.1)
        assert 1 - point.score / curve.points[0].score < point.cost


def test_the_lists_grow_more_even_at_each_step_of_the_curve_however_high_the_price(famous):
    shares = [point.top_share for point in famous.curve().points]
    assert shares[-1] < 0.05
    assert shares == sorted(shares, reverse=True)


def test_a_budget_buys_the_most_even_lists_that_it_can_pay_for():
    costs_and_ginis = [(0, 0.9), (-0.01, 0.85), (0.06, 0.8), (0.05, 0.7), (0.2, 0.5), (0.3, 0.6)]
    curve = Curve(20, [Point(Setting(price=n), 0, cost, gini, 0) for n, (cost, gini) in enumerate(costs_and_ginis)])
    assert [curve.within(budget).setting.price for budget in (0, 0.04, 0.05, 0.19, 0.9)] == [0, 1, 3, 3, 4]


def test_top_share_by_hand():
    assert top_share(np.r_[np.ones(99), 11]) == 0.1
    assert top_share(np.r_[np.ones(99), 11, 10]) == pytest.approx(21 / 120)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return recbole_debias.run("DTDN", shop(), output=tmp_path_factory.mktemp("shop"), epochs=4, item_prior="ease")


def served_gini(folder, **settings):
    run = recbole_debias.load(folder, **settings)
    return gini(run.recommend()["item_id"].value_counts().reindex(run.rows.item_ids[1:], fill_value=0).to_numpy())


def test_by_time_the_dial_follows_trends_and_the_result_has_the_figure_without_it(result):
    dial = result["dial"]
    assert (dial["accuracy_budget"], dial["setting"]["trend"] > 0.3, dial["setting"]["price"] > 0) == (0.05, True, True)
    assert dial["test_result_without"] == recbole_debias.evaluate(result["output"], dial=False)
    assert result["test_result"]["recall@20"] > 1.2 * dial["test_result_without"]["recall@20"]


def test_on_any_other_split_there_is_no_trend():
    result = recbole_debias.run("PopEASE", shop(), eval_args={"split": {"RS": [8, 1, 1]}}, **QUICK)
    assert (result["dial"]["setting"]["trend"], result["dial"]["setting"]["half_life"]) == (0, None)


def test_another_budget_needs_no_training_and_no_new_fit(result, monkeypatch):
    monkeypatch.delattr(BaseTrainer, "fit")
    monkeypatch.delattr("recbole_debias.calibration.stage.fit_setting")
    ginis = [served_gini(result["output"], accuracy_budget=budget) for budget in (0, 0.05, 0.3)]
    assert ginis[0] > ginis[1] == served_gini(result["output"]) > ginis[2]
    assert recbole_debias.evaluate(result["output"], accuracy_budget=0.3)["gini@20"] < result["test_result"]["gini@20"]


def test_the_refit_keeps_the_coefficients_and_works_out_its_own_offsets(result):
    run = recbole_debias.load(result["output"])
    measured, refit = (run.model(use)[0].dial for use in ("measured", "refit"))
    assert measured.setting == refit.setting
    assert measured.offsets[1:].isinf().any() and refit.offsets[1:].isfinite().all()


def test_the_parts_of_a_list_add_up_and_the_model_keeps_its_own(result):
    history = {"new": ["i3", "i9"]}
    dialled, plain = (
        recbole_debias.load(result["output"], dial=dial)
        .recommend(["u1", "new", "nobody"], 999, history=history)
        .set_index(["user_id", "item_id"])
        for dial in (True, False)
    )
    ranked = dialled[dialled["source"] != "fallback"]
    assert np.allclose(ranked[["interest", "conformity", "prior", "dial"]].sum(axis=1), ranked["score"], atol=1e-4)
    assert np.allclose(ranked["score"] - ranked["dial"], plain.loc[ranked.index, "score"], atol=1e-4)
    assert "dial" not in plain and dialled.loc["nobody", "dial"].isna().all()


def test_vectors_leave_out_the_prior_say_what_that_costs_and_have_a_dial_of_their_own(result, caplog):
    vectors = recbole_debias.load(result["output"]).vectors()
    alone = recbole_debias.run("DTDN", shop(), epochs=4, item_prior="none", references=False)
    lists = recbole_debias.load(alone["output"]).recommend("u7", top=10, exclude="none")
    scores = pd.Series(vectors.items @ vectors.users[vectors.user_ids.index("u7")], vectors.item_ids).nlargest(10)
    assert list(scores.index) == list(lists["item_id"])
    assert np.allclose(scores, lists["score"], atol=1e-4)
    without, served = (run["test_result"]["recall@20"] for run in (alone, result))
    assert f"recall@20 of {without:.4f}, where the lists of recommend have {served:.4f}" in caplog.text


@pytest.mark.parametrize("dial", [True, False])
def test_the_prior_is_used_only_where_validation_wants_it(dial, monkeypatch):
    def choices(**settings):
        return recbole_debias.run("DTDN", shop(), dial=dial, **QUICK | settings)["choices"]

    assert "prior_weight" in choices(epochs=1, learning_rate=1e-9)
    monkeypatch.setattr(
        "recbole_debias.model.parts.item_links.DenseLinks.scores",
        lambda self, histories: torch.randn(histories.shape, generator=torch.Generator().manual_seed(0)),
    )
    assert "prior_weight" not in choices(epochs=3, prior_weight=0.1)


@pytest.mark.parametrize("model", ["Vanilla", "ItemKNN", "DCRec", "SASRec"])
def test_any_model_takes_the_dial_in_training_or_afterwards(model):
    settings = QUICK | {"epochs": 1, "eval_args.split": {"TS": [8, 1, 1]}, "MAX_ITEM_LIST_LENGTH": 5}
    plain, dialled = (recbole_debias.run(model, shop(), **settings | more) for more in ({}, {"dial": True}))
    assert plain["dial"] is None
    assert dialled["dial"]["test_result_without"] == plain["test_result"]
    assert dialled["test_result"]["recall@20"] > plain["test_result"]["recall@20"]
    assert recbole_debias.evaluate(dialled["output"], threads=1) == dialled["test_result"]
    assert (
        recbole_debias.evaluate(plain["output"], dial=True, accuracy_budget=0.05, threads=1) == dialled["test_result"]
    )
    with pytest.raises(InputError, match="Add --dial=true"):
        recbole_debias.evaluate(plain["output"], accuracy_budget=0.1)


def test_a_run_that_was_stored_before_the_dial_has_none():
    run = recbole_debias.load(ROOT / "tests" / "stored" / "format-1")
    assert (run.config["model"], run.model()[0].dial, "dial" in run.recommend(top=1)) == ("DTDN", None, False)


def test_defaults_follow_the_model_and_the_kind_of_data(clicks):
    def defaults(model, data):
        return [Config(model, data)[key] for key in ("dial", "accuracy_budget", "item_prior")]

    parts = write_parts("d", train=clicks[::2], test=clicks[1::2])
    assert defaults("DTDN", clicks) == [True, 0.05, "auto"]
    assert defaults("DTDN", "ml-100k") == defaults("DTDN", parts) == [True, 0, "none"]
    assert defaults("PopEASE", clicks) == [True, 0.05, None]
    assert defaults("DICE", clicks) == [False, 0, "none"]


def test_a_comparison_gives_the_dial_to_all_or_to_none(clicks):
    def dials(experiment=None, models=None, **shared):
        plan = read_experiment(experiment, {"models": models})
        return {one.config["dial"] for one in variants(plan, clicks, layers.normalise(plan.settings) | shared)}

    assert dials(models="Vanilla,DTDN,BPR") == {True}
    assert dials(models="Vanilla,DTDN,PopEASE", dial=False) == {False}
    of_the_papers = shipped("experiment").keys() - {"dtdn-against-its-control", "equal-tuning", "equal-tuning-leaders"}
    assert set().union(*map(dials, of_the_papers)) == {False}
    assert not any(Config(None, clicks, name)["dial"] for name in shipped("settings") if name.startswith("paper-"))
    Path("mixed.yaml").write_text("runs: {a: {model: DTDN}, b: {model: Vanilla, dial: false}}")
    with pytest.raises(InputError, match="sets 'dial'"):
        dials("mixed.yaml")
