"""Dislikes as evidence about items."""

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, rows_of, write_parts

import recbole_debias
from recbole_debias.config import Config
from recbole_debias.data.rows import Part
from recbole_debias.data.splitting import Split

COLUMNS = ["user_id", "item_id", "rating"]


def rated(users=300, items=100, each=30, seed=0):
    """Users meet famous items most, and rate by a quality that has nothing to do with fame."""
    rng = np.random.default_rng(seed)
    fame, quality = rng.normal(size=items), rng.normal(size=items)
    met = np.argsort(-(fame + rng.gumbel(size=(users, items))), 1)[:, :each]
    at_random = np.argsort(np.where((met[:, :, None] == np.arange(items)).any(1), 2, rng.random((users, items))), 1)

    def ratings(item):
        stars = np.clip(np.round(3 + quality[item] + rng.normal(size=item.shape)), 1, 5)
        return pd.DataFrame(np.c_[np.repeat(np.arange(users), item.shape[1]), item.ravel(), stars.ravel()].astype(int))

    return [ratings(item).set_axis(COLUMNS, axis=1) for item in (met, at_random[:, :16])]


def test_approval_by_hand():
    """u's mean is 3 and v's is 4.5. Validation adds v's 1 for c, which takes that mean to 10/3."""
    train = pd.DataFrame([("u", "a", 5), ("u", "b", 1), ("v", "a", 5), ("v", "b", 4), ("w", "c", 5)], columns=COLUMNS)
    valid = pd.DataFrame([("v", "c", 1), ("w", "a", 5)], columns=COLUMNS)
    rows = rows_of(write_parts("d", train=train, valid=valid, test=pd.DataFrame([("u", "c", 5)], columns=COLUMNS)))
    assert rows.approval == pytest.approx([0, (2 + 0.5) / 7, (-2 - 0.5) / 7, 0])
    assert rows.approvals[Part.VALID, 3] == pytest.approx((1 - 10 / 3) / 7)
    assert rows.without_test().approvals.tolist() == rows.approvals[[0, 1, 1]].tolist()
    assert rows.all_for_training().approval.tolist() == rows.approvals[Part.TEST].tolist()


def test_a_cut_takes_likes_and_dislikes_alike():
    train, test = rated()
    rows = rows_of(write_parts("d", train=train, test=test))
    assert rows.rating[rows.part == Part.VALID].mean() == pytest.approx(train["rating"].mean(), abs=0.25)


def test_a_random_split_holds_out_dislikes_as_often_as_likes():
    frame = pd.concat(rated())
    split = Split(Config("Vanilla", frame).typed)
    rows = rows_of(frame, eval_args={"split": {"RS": [0.5, 0.2, 0.3]}})
    parts = split.parts_of_opinions(rows, np.random.default_rng(0))
    assert (parts[rows.liked] == rows.part[rows.liked]).all()
    shares = [np.bincount(parts[chosen]) / chosen.sum() for chosen in (rows.liked, ~rows.liked)]
    assert shares[0] == pytest.approx(shares[1], abs=0.001)


def test_ratings_after_a_cut_in_time_do_not_reach_back():
    def approval(rows):
        return {item: value for item, value in zip(rows.item_ids, rows.approval, strict=True) if value}

    frame = pd.concat(rated()).sample(frac=1, random_state=0)
    frame["timestamp"] = np.arange(len(frame))
    split = {"eval_args": {"split": {"TS": [9000, 11_000]}}}
    changed = frame.assign(rating=np.where(frame["timestamp"] < 9000, frame["rating"], 6 - frame["rating"]))
    again = frame[:3000].assign(rating=6 - frame["rating"][:3000], timestamp=10_000)
    one, other = rows_of(frame, **split), rows_of(pd.concat([changed, again]), **split)
    assert np.abs(one.approval).max() > 0.5
    assert approval(one) == pytest.approx(approval(other))
    assert approval(one.trained_on_for(Part.TEST)) != pytest.approx(approval(other.trained_on_for(Part.TEST)))


def test_dislikes_find_the_good_items_among_those_shown_at_random():
    train, test = rated()
    data, settings = write_parts("d", train=train, test=test), QUICK | {"eval_args": {"mode": "shown"}}
    using, ignoring = (
        recbole_debias.run("PopEASE", data, saved=False, use_dislikes=use, valid_metric="NDCG@5", **settings)
        for use in (True, False)
    )
    assert using["dial"]["setting"]["approval"] > 0 == ignoring["dial"]["setting"]["approval"]
    assert using["test_result"]["ndcg@5"] > 1.1 * ignoring["test_result"]["ndcg@5"]
