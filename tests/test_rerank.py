"""`rerank`: the dial over another system's candidates."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DAY, ROOT, START, shop

import recbole_debias
from recbole_debias import InputError

ORDERS = shop(users=900, orders=22_000)
IS_PAST = ORDERS["timestamp"] < START + 88 * DAY
PAST, FUTURE = ORDERS[IS_PAST], ORDERS[~IS_PAST]


@pytest.fixture(scope="module")
def lists():
    """Each user's best 150 by a system that counts shared buyers, and knows nothing of seasons."""
    likes = pd.crosstab(PAST["user_id"], PAST["item_id"]).clip(upper=1).astype(float)
    scores = (likes @ (likes.T @ likes + 0.01)).mask(likes > 0).stack().rename("score").reset_index()
    return scores.sort_values(["user_id", "score"], ascending=[True, False]).groupby("user_id").head(150)


def rerank(lists, future=None, past=PAST, **options):
    return recbole_debias.rerank(lists, past, future, **{"top": 10, "threads": 1} | options)


def measured(lists):
    return recbole_debias.audit(lists, PAST, FUTURE, topk=10, references=False, metric_decimal_place=9)["metrics"]


def pairs(lists):
    return lists[["user_id", "item_id"]].values.tolist()


def ranked(lists):
    return lists.assign(rank=lists.groupby("user_id").cumcount())


def test_the_future_buys_accuracy_and_the_budget_buys_spread(lists):
    frugal, usual = (rerank(lists, FUTURE, accuracy_budget=budget) for budget in (0, 0.2))
    given, best, spread = map(measured, (lists, frugal, usual))
    held_out = usual.attrs["held_out"]
    assert held_out["after"]["recall@10"] > 1.3 * held_out["before"]["recall@10"]
    assert 0.75 * best["recall@10"] < spread["recall@10"] < best["recall@10"]
    assert spread["topshare@10"] < best["topshare@10"] <= given["topshare@10"]
    assert usual.attrs["after"]["topshare@10"] == pytest.approx(spread["topshare@10"])
    assert len(usual.merge(lists, on=["user_id", "item_id"])) == 10 * lists["user_id"].nunique()
    assert (usual.groupby("user_id")["score"].diff().dropna() <= 0).all()


def test_the_most_accurate_lists_are_not_taken_if_they_are_more_concentrated(lists):
    flat = lists.assign(score=lists["score"] / lists["item_id"].map(PAST["item_id"].value_counts()) ** 0.8)
    kept_flat, free = rerank(flat, FUTURE, accuracy_budget=0).attrs, rerank(flat, FUTURE, top_share=1).attrs
    assert kept_flat["after"]["topshare@10"] <= kept_flat["before"]["topshare@10"] < free["after"]["topshare@10"]


def test_the_users_that_are_reported_on_have_no_say(lists):
    """Each half in turn gets other likes. Only the half that chooses can change the lists."""
    new = FUTURE.merge(PAST, "left", on=["user_id", "item_id"], suffixes=("", "_before"))
    new = new.loc[new["timestamp_before"].isna(), FUTURE.columns]
    halves = np.array_split(np.random.default_rng(2020).permutation(np.sort(new["user_id"].unique())), 2)
    usual = rerank(lists, new)
    changed_choosers, changed_others = (
        rerank(lists, new.assign(item_id=new["item_id"].mask(new["user_id"].isin(half), "new"))) for half in halves
    )
    assert pairs(changed_others) == pairs(usual) != pairs(changed_choosers)
    assert changed_others.attrs["held_out"]["after"]["recall@10"] == 0


FORMS = {
    "tiny": lambda lists: lists.assign(score=lists["score"] * 1e-60),
    "negative": lambda lists: lists.assign(score=np.log(lists["score"]) - 1e9),
    "distances": lambda lists: ranked(lists).assign(score=1 / lists["score"]),
    "ranks alone": lambda lists: ranked(lists).drop(columns="score"),
    "masked": lambda lists: lists.assign(score=lists["score"].mask(ranked(lists)["rank"] > 140, -3e38)),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_scale_will_do(lists, form):
    other = FORMS[form](lists)
    figures = rerank(other, FUTURE).attrs
    assert figures["held_out"]["after"]["recall@10"] > 1.5 * figures["held_out"]["before"]["recall@10"]
    assert figures["after"]["topshare@10"] <= figures["before"]["topshare@10"]


def test_too_few_later_likes_change_nothing(lists):
    same = rerank(lists, FUTURE[:20])
    assert pairs(same) == pairs(lists.groupby("user_id").head(10))
    assert "too few to tell" in same.attrs["conclusion"][2]


def test_likes_from_within_the_past_cannot_choose_a_trend(lists):
    assert rerank(lists, FUTURE, top_share=1).attrs["setting"]["trend"] > 0
    assert rerank(lists, FUTURE.assign(timestamp=START), top_share=1).attrs["setting"]["trend"] == 0


def test_a_top_share_is_met_closely_or_refused_with_the_lowest(lists):
    now = measured(lists)["topshare@10"]
    assert 0.45 * now < measured(rerank(lists, top_share=now / 2))["topshare@10"] <= now / 2
    assert pairs(rerank(lists, top_share=now + 0.01)) == pairs(lists.groupby("user_id").head(10))
    few = lists.groupby("user_id").head(12)
    with pytest.raises(InputError, match="cannot reach") as refusal:
        rerank(few, top_share=0.01, output="new.csv")
    assert not Path("new.csv").exists()
    lowest = float(re.search(r"Ask for ([\d.]+)", str(refusal.value))[1])
    assert rerank(few, top_share=lowest).attrs["after"]["topshare@10"] <= lowest < now


def test_users_with_the_same_candidates_can_be_parted():
    bestsellers = PAST["item_id"].value_counts()[:100].rename("score").reset_index()
    figures = rerank(PAST[["user_id"]].drop_duplicates().merge(bestsellers, how="cross"), top_share=0.1).attrs
    assert figures["after"]["topshare@10"] <= 0.1 < 0.4 <= figures["before"]["topshare@10"]
    assert "noise" in figures["conclusion"][-1]


def test_filters_leave_the_lists_full(lists):
    popular = PAST["item_id"].value_counts().index
    pd.DataFrame({"SKU": popular[:200]}).to_csv("stock.csv", index=False)
    new = rerank(lists, top_share=1, candidates="stock.csv", blocked=popular[:5])
    assert pairs(new) == pairs(lists[lists["item_id"].isin(popular[5:200])].groupby("user_id").head(10))
    with pytest.raises(InputError, match="Nothing is left"):
        rerank(lists, top_share=1, candidates=[])


def test_every_user_keeps_a_list_in_the_ids_of_the_file():
    past = pd.DataFrame({"user_id": ["1.0", "2.0", "2.0"], "item_id": ["07", "08", "09"]})
    given = pd.DataFrame({"user_id": [1, 1, 1, 1, 5, 2], "item_id": [7, 9, 99, 8, 8, 9]})
    assert pairs(rerank(given, None, past, top_share=1)) == given.astype(str).values.tolist()
    new = rerank(given, None, past, top_share=1, exclude="all", blocked=["08"])
    assert pairs(new) == [["1", "9"], ["1", "99"]]
    assert "3 user(s) have fewer than 10 candidates and get shorter lists; 2 get none." in new.attrs["conclusion"]


def test_memory_follows_the_rows_of_ragged_lists():
    """Padding 20,000 lists to the longest, or scoring every item for each, would take 1.6 GB."""
    ids = np.arange(20_000)
    past = pd.DataFrame({"user_id": ids, "item_id": ids})
    given = pd.DataFrame({"user_id": np.r_[ids, ids, ids * 0], "item_id": np.r_[ids * 0, ids[::-1], ids]})
    tracemalloc.start()
    new = rerank(given, None, past, top=1, top_share=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(new), peak < 100e6) == (len(ids), True)


def test_the_command_writes_lists_as_recommend_does(lists, command):
    lists.to_csv("lists.csv", index=False)
    PAST.assign(title="A " + PAST["item_id"]).to_csv("past.csv", index=False)
    words = ["rerank", "lists.csv", "--dataset=past.csv", "--top=5", "--threads=1"]
    for _ in range(2):  # It replaces its own output.
        status, printed, _ = command(*words, "--top_share=0.1", "--output=new.csv")
        assert (status, "not measured" in printed) == (0, True)
    new = pd.read_csv("new.csv")
    assert list(new) == ["user_id", "rank", "item_id", "score", "title", "source", "dial"]
    assert (new["title"] == "A " + new["item_id"]).all() and new["rank"][:6].tolist() == [1, 2, 3, 4, 5, 1]
    refusals = {
        "needs an aim": ["--output=other.csv"],
        "--accuracy_budget with --future": ["--accuracy_budget=0.1", "--output=other.csv"],
        "such as 0.15": ["--top_share=15", "--output=other.csv"],
        "is an input": ["--top_share=0.1", "--output=lists.csv"],
    }
    for message, options in refusals.items():
        status, _, errors = command(*words, *options)
        assert (status, message in errors) == (1, True), errors


def test_the_manuals_commands_run(lists, command):
    for name, frame in {"lists": lists, "orders": PAST, "next-month": FUTURE}.items():
        frame.to_csv(f"{name}.csv", index=False)
    lines = re.findall(r"(?m)^recbole-debias (.*)", (ROOT / "docs" / "audit.md").read_text("utf-8"))
    assert [command(*line.split(), "--threads=1")[0] for line in lines] == [0] * 4


def test_a_budget_buys_spread_even_where_matching_the_given_lists_took_a_high_price():
    orders = shop(600, 150, 12_000)
    past, future = orders[:-1500], orders[-1500:]
    folder = recbole_debias.run("PopEASE", past, dial=False, references=False, use_gpu=False, threads=1)["output"]
    even = recbole_debias.load(folder).recommend(top=60)
    frugal, free = (rerank(even, future, past, top=20, accuracy_budget=budget).attrs for budget in (0, 0.3))
    assert frugal["setting"]["price"] > 0
    assert free["after"]["gini@20"] < frugal["after"]["gini@20"]
