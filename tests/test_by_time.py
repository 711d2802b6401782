"""The split by time, the split that one's own file gets, and users with no history."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DAY, QUICK, START, build, pairs, rows_of, same_weights, shop, write_parts

import recbole_debias
from recbole_debias import InputError
from recbole_debias.data.rows import Part
from recbole_debias.storage import read_tensors

CUTS = ["2024-03-21", "2024-03-31"]  # Days 80 and 90 of the shop.
BY_DATES = {"eval_args.split": {"TS": CUTS}}
AT_10_AND_20 = {"eval_args.split": {"TS": [10, 20]}}


def events(*rows):
    """Each row is a user, an item, a rating and a time. One more user gives every period a like."""
    steady = [("z", "p", 5, 1), ("z", "q", 5, 11), ("z", "r", 5, 21)]
    return pd.DataFrame([*rows, *steady], columns=["user_id", "item_id", "rating", "timestamp"])


def items_of(rows, part, user="a"):
    return "".join(sorted(item for one, item in pairs(rows, part) if one == user))


def test_a_pair_is_in_the_part_where_it_was_first_liked_and_later_rows_cannot_reach_back():
    rows = rows_of(
        events(
            *[("a", "b", 5, 2), ("a", "b", 5, 6), ("a", "b", 5, 25)],  # Bought again.
            *[("a", "c", 5, 3), ("a", "c", 1, 15)],  # Taken back during validation.
            *[("a", "d", 1, 4), ("a", "d", 5, 10)],  # Liked on second thoughts, right at the cut.
            *[("a", "e", 5, 12), ("a", "e", 1, 13)],  # Never stood as a like at a cut.
            ("a", "f", 5, 20),
            ("a", "g", 5, np.nan),
        ),
        **AT_10_AND_20,
    )
    assert [items_of(rows, part) for part in (Part.TRAIN, Part.VALID, Part.TEST)] == ["bc", "d", "f"]
    assert items_of(rows.trained_on_for(Part.TEST), Part.TRAIN) == "bd"
    assert items_of(rows.all_for_training(), Part.TRAIN) == "bdfg"
    # Now is 6, the latest training like: b, c and z's p are 0, 3 and 5 old. Before the test it is 11.
    assert rows.ages.tolist() == [0, 3, 5]
    assert rows.trained_on_for(Part.TEST).ages.tolist() == [5, 1, 10, 0]
    assert rows.recent_popularity(3)[rows.item_ids.index("c")] == 0.5


def test_count_filters_apply_anew_at_each_cut():
    late = [(user, "late", 5, time) for user, time in (("a", 5), ("b", 15), ("c", 25))]
    early = [(user, item, 5, time) for user in "abc" for item, time in (("p", 1), ("q", 11), ("r", 21))]
    rows = rows_of(events(*late, *early), **AT_10_AND_20, item_inter_num_interval="[2,inf)")
    stages = rows, rows.trained_on_for(Part.TEST), rows.all_for_training()
    assert [stage.popularity[rows.item_ids.index("late")] for stage in stages] == [0, 2, 3]


def test_shares_count_first_likes_and_keep_equal_times_together():
    by_day = shop().assign(timestamp=lambda frame: frame["timestamp"] // DAY)
    rows = rows_of(by_day, eval_args={"split": {"TS": [0.6, 0.2, 0.2]}})
    assert np.bincount(rows.part) / len(rows.part) == pytest.approx([0.6, 0.2, 0.2], abs=0.015)
    train, valid, test = (rows.time[rows.part == part] for part in range(3))
    assert train.max() < valid.min() <= valid.max() < test.min()


def test_dates_cut_seconds_milliseconds_and_text_alike():
    data = shop()
    Path("cuts.yaml").write_text("eval_args: {split: {TS: [2024-03-21, 2024-03-31]}}")
    expected = np.digitize(data.groupby(["user_id", "item_id"])["timestamp"].min(), START + DAY * np.array([80, 90]))
    for times in (data["timestamp"], data["timestamp"] * 1000, pd.to_datetime(data["timestamp"], unit="s").astype(str)):
        rows = build("Vanilla", data.assign(timestamp=times), **BY_DATES)[1].dataset.rows
        assert rows.part.tolist() == expected.tolist()
        assert "validation from 2024-03-21, test from 2024-03-31" in rows.method
    result = recbole_debias.run("Pop", data, "cuts.yaml", **QUICK)
    assert json.loads(Path(result["output"], "run.json").read_text())["settings"]["eval_args"]["split"] == {"TS": CUTS}


@pytest.mark.parametrize(
    ("cuts", "columns", "message"),
    [
        (["2024-03-31", "2024-03-21"], {}, "must be in order.*from 2024-01-01"),
        (["2020-01-01", "2020-02-01"], {}, "within the times of the data"),
        (["21/03/2024", "31/03/2024"], {}, "two dates written as 2024-03-31"),
        ([0.8, 0.1, 0.1], {"timestamp": 5}, "three different times"),
    ],
)
def test_a_bad_split_by_time_is_named(cuts, columns, message):
    with pytest.raises(InputError, match=message):
        rows_of(shop().assign(**columns), eval_args={"split": {"TS": cuts}})


def test_ones_own_file_is_split_by_time_if_it_can_be_and_else_by_each_users_latest_rows_or_at_random(clicks):
    assert rows_of(shop()).is_by_time
    assert not rows_of(shop(users=150)).is_by_time
    latest = rows_of(clicks)  # Its users come one after the other.
    assert "each user's latest" in latest.method
    by_user = pd.DataFrame({"user": latest.user, "part": latest.part, "time": latest.time}).sort_values("time")
    assert by_user.groupby("user")["part"].is_monotonic_increasing.all()
    at_random = rows_of(clicks[["user_id", "item_id"]])
    assert "a random share" in at_random.method
    assert np.bincount(at_random.part) / len(clicks) == pytest.approx([0.8, 0.1, 0.1], abs=0.01)


def test_users_with_two_rows_fill_both_held_out_parts_and_keep_a_training_row():
    rows = rows_of(pd.DataFrame({"user": np.arange(2000) // 2, "item": np.arange(2000) % 50}))
    assert rows.activity[1:].min() == 1
    assert min(np.bincount(rows.part)) > 100


def test_named_data_and_the_split_command_keep_the_intervened_split(command, clicks_file):
    assert rows_of("ml-100k").method.startswith("IS")
    assert recbole_debias.split(clicks_file, "parts")["test"]["rows"] == 0.3 * 2880
    assert recbole_debias.split(shop(), "timed", eval_args={"split": "auto"})["test"]["rows"] < 0.11 * len(shop())


def learned(folder, stage):
    return read_tensors(Path(folder, f"{stage}.safetensors"))


@pytest.mark.parametrize(("day", "stages"), [(90, ["validated", "measured"]), (80, ["validated"])])
def test_rows_after_a_cut_change_nothing_before_it(day, stages):
    """Validation rows may change what is chosen, so for the first cut nothing is left to choose."""
    data = shop().assign(rating=5)
    is_later = data["timestamp"] >= START + day * DAY
    firsts = ~data.duplicated("user_id") | ~data.duplicated("item_id")  # They keep the ids the same.
    taken_back = data[~is_later].sample(300, random_state=0).assign(rating=1, timestamp=START + 95 * DAY)
    shuffled = data[is_later & ~firsts].sample(frac=0.7, random_state=0)
    shuffled = shuffled.assign(item_id=shuffled["item_id"].to_numpy()[::-1])
    other = pd.concat([data[~is_later | firsts], taken_back, shuffled])
    settings = QUICK | BY_DATES | ({"epochs": 3} if day == 90 else {"epochs": 1, "dial": False, "item_prior": "none"})
    one, two = (recbole_debias.run("DTDN", rows, **settings) for rows in (data, other))
    assert one["test_result"] != two["test_result"]
    assert (one["best_valid_result"] == two["best_valid_result"]) == (day == 90)
    for stage in stages:
        (weights, chosen), (other_weights, other_chosen) = (learned(run["output"], stage) for run in (one, two))
        assert same_weights(weights, other_weights)
        assert chosen == other_chosen


def test_a_search_gets_nothing_from_after_the_second_cut():
    data = shop().assign(rating=5)
    late = data[:200].assign(rating=np.resize([1, 5], 200), timestamp=START + 95 * DAY)
    rows = rows_of(pd.concat([data, late]), **BY_DATES).without_test()
    assert max(np.nanmax(rows.latest), rows.time.max()) < START + 90 * DAY


@pytest.mark.parametrize("model", ["Vanilla", "PopEASE", "BPR", "DCRec"])
def test_the_tested_model_has_learned_validation_and_lists_no_item_from_the_future(model):
    result = recbole_debias.run(model, shop(), epochs=1, **QUICK | BY_DATES)
    run = recbole_debias.load(result["output"])
    before = run.rows.likes(Part.TRAIN, Part.VALID)
    assert run.model("measured")[1].train.nnz == before.sum()
    assert (run.evaluate(), run.evaluate("valid")) == (result["test_result"], result["best_valid_result"])
    known = {run.rows.item_ids[item] for item in run.rows.item[before]}
    assert len(known) < len(run.rows.item_ids) - 1
    assert set(run.recommend(["u1", "u2", "new"], top=999, exclude="none")["item_id"]) == known
    if model == "Vanilla":
        assert set(run.vectors().item_ids) == known


def test_recboles_own_steps_also_test_a_model_that_has_learned_validation():
    trainer, train, valid, test = build("Vanilla", shop(), epochs=2, **BY_DATES)
    trainer.fit(train, valid, saved=False)
    ours = recbole_debias.run("Vanilla", shop(), epochs=2, saved=False, **QUICK | BY_DATES)
    assert trainer.evaluate(test) == ours["test_result"]


def test_users_with_no_history_are_counted_and_scored_apart():
    train = [("a", "x"), ("b", "x"), ("b", "y"), ("c", "z")]
    data = write_parts("d", train=train, valid=[("c", "y")], test=[("a", "w"), ("new", "x"), ("other", "x")])
    settings = QUICK | {"topk": [1], "valid_metric": "Recall@1"}
    apart = recbole_debias.run("Pop", data, **settings)
    assert (apart["test_result"]["recall@1"], apart["test_queries"]) == (0, 1)
    assert (apart["new_users"]["count"], apart["new_users"]["test_result"]["recall@1"]) == (2, 1)
    assert "2 user(s) of the test part had no history" in apart["conclusion"][-1]
    included = recbole_debias.evaluate(apart["output"], eval_args={"new_users": "included"})
    assert included["recall@1"] == pytest.approx(2 / 3, abs=1e-4)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_excels_serial_days_are_found_and_order_the_events(name):
    """Excel counts days from 1900, so the first of January 2024 is 45292. They stay numbers, and so are the cuts."""
    orders = shop(users=100, orders=1500)
    exported = orders.assign(sold_on=45292 + (orders["timestamp"] - START) / DAY).drop(columns="timestamp")
    (exported.to_csv if name == "a.csv" else exported.to_excel)(name, index=False)
    rows = rows_of(name, eval_args={"split": {"TS": [45352, 45372]}})
    by_dates = rows_of(orders, eval_args={"split": {"TS": ["2024-03-01", "2024-03-21"]}})
    assert np.array_equal(rows.part, by_dates.part)
    assert "validation from 45352, test from 45372" in rows.method
    assert rows_of(exported.rename(columns={"sold_on": "postcode"})).time is None
