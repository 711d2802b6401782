import numpy as np
import pandas as pd
import pytest
from helpers import pairs, rows_of, write_parts

from recbole_debias import InputError
from recbole_debias.data.rows import Part


@pytest.fixture(scope="module")
def skewed():
    rng = np.random.default_rng(0)
    weight = 1 / np.arange(1, 401)
    frame = pd.DataFrame(
        {"user": rng.integers(1500, size=30_000), "item": rng.choice(400, 30_000, p=weight / weight.sum())}
    )
    return frame.drop_duplicates().assign(timestamp=lambda frame: rng.permutation(len(frame)))


def split(data, how, **args):
    return rows_of(data, eval_args={"split": how, **args})


def test_dtdn_split(skewed):
    rows = split(skewed, {"IS": [0.6, 0.1, 0.3]})
    summary = rows.summary()
    assert [part["rows"] / len(skewed) for part in summary.values()] == pytest.approx([0.6, 0.1, 0.3], abs=0.001)
    assert summary["test"]["entropy"] > summary["train"]["entropy"] + 1
    assert rows.popularity[1:].min() >= 1
    assert rows.activity[1:].min() >= 1


def test_dtdn_split_holds_out_by_capped_inverse_count(skewed):
    rows = split(skewed, {"IS": [0.7, 0.1, 0.2]}, cap=0.5)
    count = np.bincount(rows.item)
    held_out = count - rows.popularity
    assert held_out[count < 40].sum() / count[count < 40].sum() == pytest.approx(0.5, abs=0.02)
    assert held_out[count > 300].mean() == pytest.approx(held_out[(count > 130) & (count < 250)].mean(), rel=0.15)


def test_dice_split(skewed):
    rows = split(skewed, {"DICE": [0.6, 0.1, 0.1, 0.2]})
    train = rows.part == Part.TRAIN
    groups = [train & ~rows.intervened, train & rows.intervened, rows.part == Part.VALID, rows.part == Part.TEST]
    assert [group.mean() for group in groups] == pytest.approx([0.6, 0.1, 0.1, 0.2], abs=0.001)
    assert rows.intervened[~train].all()
    rare = np.bincount(rows.item)[rows.item] < 16
    capped = split(skewed, {"DICE": [0.6, 0.1, 0.1, 0.2]}, cap=0.3)
    assert rows.intervened[rare].mean() > capped.intervened[rare].mean() > 0.4


def test_macr_split_takes_each_items_latest_rows(skewed):
    rows = split(skewed, {"MACR": [0.8, 0.1, 0.1]}, quota=4)
    frame = pd.DataFrame({"item": rows.item, "part": rows.part, "time": rows.time})
    for _, own in frame.groupby("item"):
        assert sorted(own.sort_values("time")["part"][-4:]) == [1, 1, 2, 2]
        assert (own["part"] > 0).sum() == 4
    by_share = split(skewed, {"MACR": [0.8, 0.1, 0.1]})
    assert (by_share.part > 0).mean() == pytest.approx(0.2, abs=0.01)


def test_recboles_own_splits(clicks):
    by_ratio = split(clicks, {"RS": [0.5, 0.25, 0.25]})
    assert all((np.bincount(by_ratio.user[by_ratio.part == part])[1:] == n).all() for part, n in enumerate([6, 3, 3]))
    last = clicks.groupby("user_id").tail(1)
    by_time = split(clicks, {"LS": "valid_and_test"}, order="TO")
    assert pairs(by_time, Part.TEST) == set(zip(last["user_id"], last["item_id"], strict=True))


def test_the_split_follows_its_seed_and_not_the_order_of_rows(clicks):
    rows = rows_of(clicks)
    assert rows_of(clicks.sample(frac=1, random_state=1)).fingerprint() == rows.fingerprint()
    assert rows_of(clicks, seed=1).fingerprint() != rows.fingerprint()
    assert rows_of(clicks, seed=1, split_seed=2020).fingerprint() == rows.fingerprint()


def test_entropy_by_hand():
    data = write_parts(
        "d", train=[tuple(pair) for pair in ("ax", "bx", "cy", "az")], valid=[("b", "y")], test=[("c", "x"), ("b", "z")]
    )
    assert [part["entropy"] for part in rows_of(data).summary().values()] == [1.0397, 0, 0.6931]


def test_a_missing_validation_part_is_cut_evenly_from_training(skewed):
    frame = skewed.rename(columns={"user": "user_id", "item": "item_id"})
    rows = rows_of(write_parts("d", train=frame[500:], test=frame[:500]), eval_args={"valid_quota": 4})
    assert rows.summary()["test"]["rows"] == 500
    cut = np.bincount(rows.item[rows.part == Part.VALID])[1:]
    assert (cut.max(), np.median(cut)) == (4, 4)
    assert (cut <= rows.popularity[1:]).all()


def test_parts_may_have_other_names(clicks):
    data = write_parts("d", a=clicks[::3], b=clicks[1::3], c=clicks[2::3])
    assert pairs(rows_of(data, benchmark_filename=["a", "b", "c"]), Part.VALID) == set(
        map(tuple, clicks[1::3].values[:, :2])
    )


def test_a_pair_in_two_files_stays_in_the_earlier_part():
    rows = rows_of(write_parts("d", train=[("a", "x"), ("b", "y")], valid=[("a", "y")], test=[("a", "x"), ("b", "x")]))
    assert pairs(rows, Part.TEST) == {("b", "x")}
    assert ("a", "x") in pairs(rows, Part.TRAIN)


def test_filters_apply_beside_split_files_and_count_training_rows_only():
    def rated(*rows):
        return pd.DataFrame([tuple(row) for row in rows], columns=["user_id", "item_id", "rating"])

    data = write_parts(
        "d", train=rated("aw5", "ax4", "bw5", "bx1"), valid=rated("ay5", "by5"), test=rated("az5", "bz5", "av2")
    )
    assert pairs(rows_of(data), Part.TEST) == {("a", "z"), ("b", "z")}
    assert pairs(rows_of(data, user_inter_num_interval="[2,inf)"), Part.TEST) == {("a", "z")}
    with pytest.raises(InputError, match="The test part is empty"):
        rows_of(data, val_interval={"item_id": ["w", "x", "y"]})


def test_the_core_filter_repeats_until_it_holds(clicks):
    chain = pd.DataFrame([("p", "i0"), ("p", "q1"), ("q", "q1"), ("q", "q2")], columns=["user_id", "item_id"])
    rows = rows_of(pd.concat([clicks, chain]), user_inter_num_interval="[2,inf)", item_inter_num_interval="[2,inf)")
    assert len(rows.user) == len(clicks)
