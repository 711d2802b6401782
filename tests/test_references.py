"""The simple recommenders beside every result, and the sentences that end a run."""

from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, shop

import recbole_debias
from recbole_debias.data.rows import Part

WITH_REFERENCES = QUICK | {"references": True}


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return recbole_debias.run("Vanilla", shop(), output=folder, epochs=1, learning_rate=1e-9, **WITH_REFERENCES)


def recall_of(scores, rows):
    """Of the users with a history, among the items that were known before the test."""
    known, wanted = (rows.matrix(chosen).toarray() > 0 for chosen in (rows.part < Part.TEST, rows.part == Part.TEST))
    scores = np.where(known | ~known.any(0), -np.inf, scores)
    lists, users = np.argsort(-scores, 1, kind="stable")[:, :20], known.any(1) & wanted.any(1)
    return np.mean(np.take_along_axis(wanted, lists, 1).sum(1)[users] / wanted.sum(1)[users])


def test_references_agree_with_their_definitions(untrained):
    rows = recbole_debias.load(untrained["output"]).rows
    recalls = {name: metrics["recall@20"] for name, metrics in untrained["references"].items()}
    x = rows.matrix(rows.part < Part.TEST).toarray().astype(float)
    assert recalls["bestsellers"] == pytest.approx(recall_of(x.sum(0), rows), abs=1e-4)
    assert recalls["recent bestsellers"] > 1.5 * recalls["bestsellers"]
    inverses = [np.linalg.inv(x.T @ x + reg * np.eye(x.shape[1])) for reg in (100, 300, 1000)]
    by_reg = [recall_of(x @ (np.eye(len(p)) - p / np.diag(p)), rows) for p in inverses]
    assert min(abs(recalls["EASE"] - recall) for recall in by_reg) < 2e-4
    assert untrained["references"]["EASE"].keys() == untrained["test_result"].keys()


def test_a_loss_to_a_reference_is_said_first_in_the_run_and_in_its_report(untrained, no_figures):
    first, *_, last = [line for line in untrained["conclusion"] if "no history" not in line]
    assert first.startswith("Vanilla loses to a simple reference") and "noise" not in first
    assert "the real future: the model had seen only" in last
    assert first in recbole_debias.report(untrained["output"], "page").read_text()
    assert "recent bestsellers" in Path("page/tables/references.csv").read_text()


def test_without_times_there_are_no_recent_bestsellers_and_a_tiny_validation_is_said_first(command, clicks):
    clicks[["user_id", "item_id"]][:240].to_csv("few.csv")
    status, output, _ = command("run", "--dataset=few.csv", "--epochs=1", "--output=run")
    result = recbole_debias.load("run").result
    assert (status, list(result["references"])) == (0, ["bestsellers", "EASE"])
    assert result["conclusion"][0].startswith("Validation cannot tell anything apart")
    assert "a resampling of the past" in result["conclusion"][-1]
    assert output.endswith("\n".join([*result["conclusion"], "Run folder: run\n"]))
