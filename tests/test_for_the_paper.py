"""What a researcher needs around a run: curves, a citation, the published data and the example notebook."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import QUICK, ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import recbole_debias
from recbole_debias.trainer import Trainer

BENCHMARKS = (ROOT / "docs" / "benchmarks.md").read_text("utf-8")


def logged(folder, tag):
    return {event.step: event.value for event in EventAccumulator(folder).Reload().Scalars(tag)}


def test_tensorboard_gets_each_epoch_of_each_model_across_a_resume(clicks, monkeypatch):
    end_epoch = Trainer._end_epoch

    def interrupted(trainer):
        end_epoch(trainer)
        raise KeyboardInterrupt

    settings = QUICK | {"epochs": 3, "steps_per_epoch": 4, "refit": True, "tensorboard": True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_end_epoch", interrupted)
        recbole_debias.run("Vanilla", clicks, output="run", **settings)
    result = recbole_debias.run("Vanilla", clicks, output="run", resume=True, **settings)
    history, folder = result["history"], "run/tensorboard/measured"
    assert logged(folder, "Valid/recall@20") == pytest.approx({one["epoch"]: one["valid"] for one in history})
    assert logged(folder, "Loss/Train")[2] == pytest.approx(sum(history[2]["losses"].values()))
    assert len(logged("run/tensorboard/refit", "Loss/Train")) == result["best_epoch"] + 1
    assert [path.name for path in Path().iterdir()] == ["run"]


def test_tensorboard_is_off_by_default(clicks):
    recbole_debias.run("PopEASE", clicks, output="run", dial=False, **QUICK)
    assert not Path("run/tensorboard").exists()


def test_the_citation_names_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    assert citation["version"] == recbole_debias.__version__


def test_kuairec_is_read_as_the_page_says(command):
    folder = Path("AdvInfoNCE/data/kuairec2")
    folder.mkdir(parents=True)
    parts = {"train": "0 0 1\n1 0 2\n2 3 4\n", "valid": "0 2\n", "test_id": "1 3 4\n", "test_ood": "1 1\n"}
    for name, lines in parts.items():
        (folder / f"{name}.txt").write_text(lines)
    Path("not-shown.csv").write_text("item_id\n0\n1\n")
    [line] = re.findall(r"(?m)^recbole-debias (.*)", BENCHMARKS)
    assert command(*shlex.split(line), "--model=PopEASE", "--dial=false", "--threads=1", "--output=run")[0] == 0
    run = recbole_debias.load("run")
    assert [part["rows"] for part in run.result["split"].values()] == [6, 1, 2]
    assert set(run.recommend()["item_id"]) <= {"2", "3", "4"}


def test_coat_is_read_as_the_page_says():
    Path("coat").mkdir()
    rng = np.random.default_rng(0)
    ratings, is_test = rng.integers(6, size=(30, 20)), rng.random((30, 20)) < 0.3
    for part, matrix in (("train", ratings * ~is_test), ("test", ratings * is_test)):
        np.savetxt(f"coat/{part}.ascii", matrix, "%d")
    [code] = re.findall(r"```python\n(.*?)```", BENCHMARKS, re.DOTALL)
    exec(code, {})
    result = recbole_debias.run("PopEASE", "./coat", saved=False, dial=False, eval_args={"mode": "shown"}, **QUICK)
    assert result["split"]["test"]["rows"] == np.count_nonzero(ratings[is_test] >= 4)


def test_the_notebook_runs(monkeypatch, tmp_path):
    run = recbole_debias.run
    shorter = {"epochs": 1, "embedding_size": 8, "ease_reg": 100, "ease_discount": 0, "prior_weight": 1, "threads": 1}
    monkeypatch.setattr(recbole_debias, "run", lambda *args, **keywords: run(*args, **keywords, **shorter))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    names = {}
    for cell in json.loads((ROOT / "examples" / "first-run.ipynb").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["by_budget"][0.25]["topshare@20"] < names["by_budget"][0.0]["topshare@20"]
    assert names["kept"] > 0.8
