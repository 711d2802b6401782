"""Anyone's model: how it is named, what it inherits, and how its runs reopen."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import QUICK, ROOT, same_weights, trained
from torch.nn.functional import softplus

import recbole_debias
from recbole_debias import EmbeddingModel, InputError, registry
from recbole_debias.cluster.parcel import Parcel
from recbole_debias.config import Config
from recbole_debias.experiment.plan import read_experiment, variants
from recbole_debias.experiment.points import checked_space
from recbole_debias.model.methods.dtdn import DTDN
from recbole_debias.model.parts.losses import log_loss
from recbole_debias.testing import Case, ModelContract

PAGE = (ROOT / "docs" / "extending.md").read_text("utf-8")
EXAMPLE, EXAMPLE_OF_A_TEST = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
MINE = "my_method.py:TailBPR"
SHORT = QUICK | {"epochs": 1}

IN_RECBOLES_MANNER = (ROOT / "tests" / "recbole_debias_model.py").read_text("utf-8")
CHANGED_DTDN = """
from __future__ import annotations
from typing import Literal
from pydantic import Field
from recbole_debias.model.methods.dtdn import DTDN

def halved(terms):
    return {name: term / 2 for name, term in terms.items()}

class Changed(DTDN):
    class Settings(DTDN.Settings):
        size: Literal["half", "whole"] = Field("half", description="Of the loss.")
        stopping_step: int = 1

    def losses(self, batch):
        return halved(super().losses(batch))
"""
OTHER_PARTS = """
from recbole_debias import registry

class Graph(registry.backbones.get("LightGCN")): ...
class Draws(registry.samplers.get("popularity")): ...
class Cut(registry.splits.get("RS")): ...

def Reach(*arguments):
    return registry.metrics.get("Coverage")(*arguments)
"""
PARTS = {
    "backbone": "parts.py:Graph",
    "train_neg_sample_args.distribution": "parts.py:Draws",
    "eval_args": "{split: {parts.py:Cut: [8, 1, 1]}}",
    "metrics": "Recall,parts.py:Reach",
}


class PlainBPR(EmbeddingModel):
    def losses(self, batch):
        return {"bpr": log_loss(batch.margins()[0]).mean()}


@pytest.fixture(autouse=True)
def users_files(empty_working_folder, forget_outsiders, clicks):
    forget_outsiders()
    Path("my_method.py").write_text(EXAMPLE)
    Path("old.py").write_text(IN_RECBOLES_MANNER)
    Path("parts.py").write_text(OTHER_PARTS)
    clicks.to_csv("ratings.csv", index=False)


class TestTheManualsExample(ModelContract):
    @classmethod
    def cases(cls):
        exec(EXAMPLE, names := {"__name__": "my_method"})
        exec(EXAMPLE_OF_A_TEST.replace("from my_method import TailBPR", ""), names)
        return names["TestTailBPR"].cases()


def test_the_example_is_short():
    assert len(EXAMPLE.splitlines()) < 30


def test_the_contract_fails_a_model_that_does_not_learn(tmp_path):
    class Backwards(EmbeddingModel):
        def losses(self, batch):
            return {"bpr": softplus(batch.margins()).mean()}

    with pytest.raises(AssertionError):
        ModelContract().test_learns_a_planted_pattern_and_reloads(Case(Backwards, {"epochs": 2}), tmp_path)


@pytest.mark.parametrize("backbone", ["MF", "LightGCN"])
def test_plain_bpr_is_vanilla(clicks, backbone):
    mine, ours = (trained(model, clicks, epochs=2, backbone=backbone)[0] for model in (PlainBPR, "Vanilla"))
    assert mine.config.settings | {"loss": "bpr"} == ours.config.settings
    assert same_weights(mine.model, ours.model)


def test_a_subclass_inherits_its_parents_defaults_and_space(clicks):
    class Changed(DTDN): ...

    mine, ours = Config(Changed, clicks), Config("DTDN", clicks)
    assert mine.settings == ours.settings
    assert mine.typed.item_prior == "auto"
    assert checked_space(None, mine, {"model": "Changed"}) == checked_space(None, ours, {"model": "DTDN"})


def test_defaults_in_a_settings_class_apply_and_keys_are_checked():
    class Deep(PlainBPR):
        class Settings(PlainBPR.Settings):
            backbone: str = "LightGCN"
            epochs: int = 7
            train_neg_sample_args: dict = {"sample_num": 8}
            strength: float = 0.5

    config = Config(Deep)
    assert (config.typed.epochs, config.typed.strength, config.backbone) == (7, 0.5, "LightGCN")
    assert config.typed.learning_rate == Config("Vanilla", config_dict={"backbone": "LightGCN"}).typed.learning_rate
    assert (config.typed.train_neg_sample_args.sample_num, config.typed.train_neg_sample_args.pool) == (8, 40)
    assert Config(Deep, config_dict={"epochs": 2}).typed.epochs == 2
    for key, value, message in [
        ("strenght", 1, "Did you mean 'strength'"),
        ("strength", "x", "'strength'"),
        ("epochs", 0, "'epochs'"),
    ]:
        with pytest.raises(InputError, match=message):
            Config(Deep, config_dict={key: value})


@pytest.mark.parametrize(
    ("source", "model", "message"),
    [
        ("", "missing.py:A", "Cannot import missing.py"),
        ("", "no_such_module:A", "Cannot import no_such_module"),
        ("", "my_method.py:TailBRP", "Did you mean 'TailBPR'"),
        ("", "my_method.py:", "FILE.py:Name"),
        ("", "TailBPR", "--model=FILE.py:TailBPR"),
        ("A = 3", "a.py:A", "neither a class nor a function"),
        ("class A: ...", "a.py:A", "A is no model"),
        ("class BPR(EmbeddingModel): ...", "a.py:BPR", "another name"),
        ("class DICE(EmbeddingModel): ...", "a.py:DICE", "another name"),
        ("class A(EmbeddingModel):\n class Settings: ...", "a.py:A", "subclass of EmbeddingModel.Settings"),
    ],
)
def test_a_mistake_is_named(source, model, message):
    Path("a.py").write_text(f"from recbole_debias import EmbeddingModel\n{source}")
    with pytest.raises(InputError, match=message):
        Config(model)


def test_one_of_recboles_classes_is_taken_as_its_name():
    stock = Config("BPR")
    assert Config(stock.model_class).settings == stock.settings
    assert "BPR" not in registry.models


def test_a_run_reopens_only_when_the_model_is_repeated(command, forget_outsiders):
    result = recbole_debias.run(MINE, "ratings.csv", output="run", strength=0.25, **SHORT)
    assert "my_method" not in Path("run/run.json").read_text()
    for words in (["evaluate"], ["recommend"], ["export", "--output=vectors"], ["report"]):
        forget_outsiders()
        status, _, errors = command(*words, "run")
        assert (status, "'TailBPR'" in errors, "repeat --model=" in errors) == (1, True, True)
        if words != ["report"]:  # It is slow, and among the manual's commands.
            assert command(*words, "run", f"--model={MINE}")[0] == 0
    run = recbole_debias.load("run", model=MINE)
    assert (run.evaluate(), run.config.typed.strength) == (result["test_result"], 0.25)
    score = f"TailBPR (MF) on ratings: test recall@20 {result['test_result']['recall@20']}"
    assert score in repr(run) and score in repr(result) and json.dumps(result)
    with pytest.raises(InputError, match="holds a run of TailBPR, not of PlainBPR"):
        recbole_debias.load("run", model=PlainBPR)


def test_resuming_needs_the_model_too(forget_outsiders):
    whole = recbole_debias.run(MINE, "ratings.csv", output="run", strength=0.25, **SHORT)
    Path("run/result.json").unlink()
    forget_outsiders()
    with pytest.raises(InputError, match="repeat --model="):
        recbole_debias.run(output="run", resume=True)
    assert recbole_debias.run(MINE, output="run", resume=True, threads=1)["test_result"] == whole["test_result"]


@pytest.mark.parametrize(
    "planted",
    [
        {"model": "trap.py:A"},
        {"backbone": "trap.py:A"},
        {"metrics": ["trap.py:A"]},
        {"valid_metric": "trap.py:A@20"},
        {"eval_args.split": {"trap.py:A": [8, 1, 1]}},
        {"train_neg_sample_args": "{distribution: trap.py:A}"},
    ],
    ids=str,
)
def test_stored_settings_never_run_code(planted):
    Path("trap.py").write_text(f"open('ran', 'w')  # {planted}")  # The same content would be run only once.
    with pytest.raises(InputError):
        Config(stored=planted)
    assert not Path("ran").exists()
    with pytest.raises(InputError, match="has no 'A'"):
        Config(config_dict=planted)
    assert Path("ran").exists()


def test_a_folder_that_names_a_file_is_neither_opened_nor_resumed():
    Path("trap.py").write_text("open('ran', 'w')")
    Path("run").mkdir()
    record = json.loads((ROOT / "tests/stored/format-1/run.json").read_text())  # This format has no checksum.
    Path("run/run.json").write_text(json.dumps(record | {"model": "trap.py:A"}))
    for opening in (lambda: recbole_debias.load("run"), lambda: recbole_debias.run(output="run", resume=True)):
        with pytest.raises(InputError, match="never runs code"):
            opening()
    assert not Path("ran").exists()


def test_a_class_in_recboles_manner_reopens_alike(forget_outsiders):
    result = recbole_debias.run("old.py:Bias", "ratings.csv", output="run", start=0.5, **SHORT)
    forget_outsiders()
    with pytest.raises(InputError, match="repeat --model="):
        recbole_debias.load("run")
    assert recbole_debias.evaluate("run", model="old.py:Bias") == result["test_result"]


def test_the_other_parts_are_stored_by_name_and_may_be_repeated(forget_outsiders):
    result = recbole_debias.run("Vanilla", "ratings.csv", config_dict=PARTS, output="run", **SHORT)
    assert "parts.py" not in Path("run/run.json").read_text()
    forget_outsiders()
    with pytest.raises(InputError, match="repeat --backbone="):
        recbole_debias.load("run")
    run = recbole_debias.load("run", **PARTS)
    assert run.evaluate() == result["test_result"]
    assert "reach@20" in result["test_result"]
    assert run.config.typed.learning_rate == Config("Vanilla", config_dict={"backbone": "LightGCN"}).typed.learning_rate
    with pytest.raises(InputError, match="'backbone' is fixed"):
        recbole_debias.load("run", backbone="MF")


def test_parts_may_be_given_as_objects():
    exec(OTHER_PARTS, parts := {"__name__": "parts"})
    given = {"backbone": parts["Graph"], "train_neg_sample_args": {"distribution": parts["Draws"]}}
    given |= {"eval_args.split": {parts["Cut"]: [8, 1, 1]}, "metrics": ["Hit"], "valid_metric": parts["Reach"]}
    settings = Config("Vanilla", config_dict=given).typed
    assert (settings.backbone, settings.train_neg_sample_args.distribution) == ("Graph", "Draws")
    assert (settings.eval_args.split, settings.valid_metric) == ({"Cut": [8, 1, 1]}, "Reach@20")


def test_an_experiment_names_outside_parts_anywhere():
    runs = {"a: b": {"model": MINE, "sweep": {"backbone": ["MF", "parts.py:Graph"]}}}
    Path("e.yaml").write_text(yaml.safe_dump({"models": ["old.py:Bias"], "runs": runs, "baseline": "old.py:Bias"}))
    plan = read_experiment("e.yaml", {})
    table = variants(plan, None, {"start": 0.5})
    assert plan.baseline == "Bias"
    assert [(one.config.model, one.config.backbone) for one in table] == [
        ("Bias", None),
        ("TailBPR", "MF"),
        ("TailBPR", "Graph"),
    ]
    Path("other.py").write_text(EXAMPLE)
    with pytest.raises(InputError, match="Two different models are named TailBPR"):
        read_experiment(None, {"models": f"{MINE},other.py:TailBPR"})


INSTALLED_AND_LAZY = """
import importlib, pkgutil, sys
import recbole_debias.settings

def loaded(*packages):
    return [name for name in sys.modules if name.startswith(tuple(f"recbole_debias.{one}" for one in packages))]

for module in pkgutil.iter_modules(recbole_debias.settings.__path__):
    importlib.import_module(f"recbole_debias.settings.{module.name}")
assert not loaded("model", "trainer"), loaded("model", "trainer")

from recbole_debias.config import Config
Config("TailBPR")
assert not loaded("model.methods.", "trainer"), loaded("model.methods.", "trainer")
open("shared.yaml", "w").write("dis_pen: 1")
Config("MACR", config_file_list="shared.yaml")
assert loaded("model.methods.", "trainer") == ["recbole_debias.model.methods.macr"], loaded("model.methods.", "trainer")

from recbole.quick_start import run_recbole
from recbole.utils import get_model, get_trainer
for name in recbole_debias.registry.models.names():
    assert get_model(name).__name__ == name
    assert get_trainer(None, name).__module__.startswith("recbole_debias.")
assert run_recbole("TailBPR", "ratings.csv", config_dict={"epochs": 1, "threads": 1}, saved=False)["test_result"]
"""


def test_an_entry_point_is_found_and_settings_import_only_the_model_named():
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1")
    Path("mine-1.dist-info/entry_points.txt").write_text("[recbole_debias.models]\nTailBPR = my_method:TailBPR")
    done = subprocess.run([sys.executable, "-c", INSTALLED_AND_LAZY], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_class_that_cannot_travel_is_named():
    Path("a.py").write_text(f"{EXAMPLE}    lock = __import__('threading').Lock()")
    Config("a.py:TailBPR")
    with pytest.raises(InputError, match="TailBPR cannot be sent"):
        Parcel.pack()


@pytest.mark.usefixtures("no_figures")
class TestOnRay:
    """The workers start before the user's files exist, and in another folder, so they cannot import them."""

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def ray_on_loopback(cls):
        with recbole_debias.ray_session(cpus=1):
            yield

    def test_the_manuals_commands(self, command, forget_outsiders):
        for line in re.findall(r"^recbole-debias (.*)", PAGE, re.MULTILINE):
            forget_outsiders()
            words = shlex.split(line)
            words += {"run": ["--epochs=1"], "compare": ["--epochs=1"], "tune": ["--epochs=1", "--trials=2"]}.get(
                words[0], []
            )
            status, _, errors = command(*words)
            assert status == 0, f"{line}\n{errors}"
        assert list(pd.read_csv("compared/summary.csv")["model"]) == ["Vanilla", "TailBPR"]
        trials = pd.read_csv("tuned/summary.csv")
        assert {"strength", "learning_rate"} <= set(trials)
        assert list(trials["status"]) == ["finished"] * 2
        winner = trials.query("winner")["strength"].item()
        assert recbole_debias.load("best-again").config.typed.strength == pytest.approx(winner)

    def test_classes_modules_and_the_other_parts_travel(self, monkeypatch):
        monkeypatch.syspath_prepend(Path.cwd())
        monkeypatch.delitem(sys.modules, "my_method", raising=False)
        Path("changed.py").write_text(CHANGED_DTDN)
        models = [PlainBPR, "my_method:TailBPR", "changed.py:Changed"]
        summary = recbole_debias.compare(models, "ratings.csv", baseline=PlainBPR, **PARTS | SHORT)
        assert list(summary["status"]) == ["finished"] * 3, summary["error"].tolist()
        assert list(summary["backbone"]) == ["Graph"] * 3
        summary = recbole_debias.compare("old.py:Bias", "ratings.csv", start=0.5, **SHORT)
        assert list(summary["status"]) == ["finished"], summary["error"].tolist()

    def test_a_trainable(self, tmp_path):
        from ray import tune

        function = recbole_debias.trainable(MINE, "ratings.csv", **SHORT)
        run = tune.RunConfig(storage_path=str(tmp_path), verbose=0)
        [result] = tune.Tuner(function, param_space={"strength": 0.1}, run_config=run).fit()
        assert result.metrics["finished"]
