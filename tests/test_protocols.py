"""The papers' protocols: limits on what is ranked, training on a whole training file, and ranking what was shown."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, pairs, rows_of, write_parts

import recbole_debias
from recbole_debias import InputError
from recbole_debias.config import Config
from recbole_debias.data.rows import Part

EVEN = [f"i{item}" for item in range(0, 120, 2)]


@pytest.fixture
def two_files(clicks):
    shuffled = clicks.drop(columns="timestamp").sample(frac=1, random_state=0)
    return write_parts("two", train=shuffled[400:], test=shuffled[:400])


@pytest.mark.parametrize("model", ["Vanilla", "PopEASE", "BPR"])
def test_a_run_ranks_only_its_candidates_trains_on_all_rows_and_remembers_them(two_files, model):
    Path("stock.csv").write_text("In stock today\n\nPrice;Item ID\n" + "".join(f"1;{item}\n" for item in EVEN))
    recbole_debias.run(model, two_files, output="run", epochs=1, candidates="stock.csv", blocked=["i0"], **QUICK)
    Path("stock.csv").unlink()
    run = recbole_debias.load("run")
    assert set(run.recommend(top=10)["item_id"]) <= set(EVEN[1:])
    assert set(np.array(run.rows.item_ids)[run.lists().items[:, :10].ravel()]) <= set(EVEN[1:])
    assert {item for _, item in pairs(run.rows, Part.VALID)} <= set(EVEN[1:])
    assert run.model()[1].train.nnz == 240 * 12 - 400
    assert run.evaluate() == run.result["test_result"]


def test_the_references_keep_to_the_limits_too(clicks):
    """With one item left, every recommender has the same lists."""
    result = recbole_debias.run("PopEASE", clicks, saved=False, candidates={"i0"}, **QUICK | {"references": True})
    recalls = {reference["recall@20"] for reference in result["references"].values()}
    assert recalls == {result["test_result"]["recall@20"]}
    assert 0 < result["test_result"]["recall@20"] < 0.1


def test_odd_lists_of_items(clicks, caplog):
    Path("none.csv").write_text("item_id\n")
    assert rows_of(clicks, blocked="none.csv").is_allowed.all()
    with caplog.at_level(logging.WARNING):
        assert rows_of(clicks, blocked=pd.Series(["i3", "gone"])).is_allowed.sum() == 120
    assert "1 of the 2 ids in 'blocked' are not items of the data, such as 'gone'" in caplog.text
    Path("floats.csv").write_text("item_id\n3.0\n")
    assert rows_of(clicks.assign(item_id=clicks["item_id"].str[1:]), blocked="floats.csv").blocked == ["3"]
    Path("bare.csv").write_text("i1\ni2\n")
    for limits, message in [
        ({"candidates": "none.csv"}, "No item of the data is left"),
        ({"candidates": ["i1"], "blocked": ["i1"]}, "No item of the data is left"),
        ({"candidates": "bare.csv"}, "Put the name item_id above the ids"),
        ({"blocked": "missing.csv"}, "no file missing.csv"),
    ]:
        with pytest.raises(InputError, match=message):
            rows_of(clicks, **limits)


@pytest.mark.parametrize("protocol", ["recbole", "dice"])
def test_without_a_validation_file_the_tested_model_has_learned_the_whole_training_file(two_files, protocol):
    result = recbole_debias.run("PopEASE", two_files, output="run", eval_args={"protocol": protocol}, **QUICK)
    run = recbole_debias.load("run")
    _, learned = run.model("measured")
    assert pairs(learned, Part.TRAIN) == pairs(run.rows, Part.TRAIN) | pairs(run.rows, Part.VALID)
    assert (run.held_out().hidden != learned.train).nnz == 0
    assert run.evaluate("valid") == result["best_valid_result"]
    assert result["best_valid_result"]["recall@20"] > 0.5, "a model that had learned those rows would hide them"


def test_a_validation_file_stays_out_of_training_and_so_does_a_cut_on_request(clicks, two_files):
    three = write_parts("three", train=clicks[800:], valid=clicks[400:800], test=clicks[:400])
    for rows in (rows_of(three), rows_of(two_files, eval_args={"whole_training_file": False})):
        assert rows.trained_on_for(Part.TEST) is rows


def test_the_cut_takes_no_more_of_an_item_than_validation_needs():
    user, item = np.divmod(np.arange(40 * 2500), 2500)
    frame = pd.DataFrame({"user_id": user, "item_id": item})
    rows = rows_of(write_parts("wide", train=frame[:-100], test=frame[-100:]))
    assert set(np.bincount(rows.item[rows.part == Part.VALID])[1:]) == {1}


def test_shown_items_are_validated_by_their_order_unless_the_user_says_otherwise():
    def metric(**settings):
        return Config("PopEASE", "ml-100k", None, settings).typed.valid_metric

    assert metric(eval_args={"mode": "shown"}) == "NDCG@5"
    assert metric(eval_args={"mode": {"valid": "full", "test": "shown"}}) == "Recall@20"
    assert metric(eval_args={"mode": "shown"}, valid_metric="MRR@3") == "MRR@3"
