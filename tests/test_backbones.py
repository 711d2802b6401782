"""The backbone of docs/extending-backbones.md, as an outsider would use it."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from helpers import EMBEDDING, ROOT, build, trained
from torch.testing import assert_close

from recbole_debias import InputError, registry
from recbole_debias.config import Config
from recbole_debias.experiment.plan import read_experiment, variants
from recbole_debias.model.backbones.lightgcn import LightGCN
from recbole_debias.model.backbones.mf import MF

PAGE = (ROOT / "docs" / "extending-backbones.md").read_text("utf-8")
[EXAMPLE], [COMMANDS] = (re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL) for language in ("python", "sh"))


@pytest.fixture(autouse=True)
def example_file(empty_working_folder, monkeypatch):
    monkeypatch.setattr(registry.backbones, "_loaded", {})
    Path("pooled.py").write_text(EXAMPLE, "utf-8")


@pytest.mark.parametrize("model", EMBEDDING)
def test_every_method_learns_on_an_outside_backbone(clicks, model):
    """A list of 20 random items would have a recall of about 0.2."""
    trainer, test = trained(
        model, clicks, backbone=registry.backbones.admit("pooled.py:Pooled"), epochs=6, steps_per_epoch=30
    )
    assert type(trainer.model.backbone).__name__ == "Pooled"
    assert trainer.evaluate(test)["recall@20"] > 0.6


def test_the_pages_commands_run(clicks, command):
    clicks.to_csv("ratings.csv", index=False)
    train, recommend = (shlex.split(line)[1:] for line in COMMANDS.splitlines())
    assert command(*train, "--epochs=1", "--threads=1")[0] == 0
    registry.backbones._loaded.clear()
    assert command(*recommend)[0] == 0
    assert Path("lists.csv").read_text().startswith("user_id,rank,item_id")


def test_a_backbone_gets_the_recipe_that_it_names():
    pooled = registry.backbones.get(registry.backbones.admit("pooled.py:Pooled"))
    registry.backbones.register(type("FewSteps", (pooled,), {"recipe": "LightGCN"}))
    registry.backbones.register(type("Graph", (LightGCN,), {}))
    for ours, shipped in {"Pooled": "MF", "FewSteps": "LightGCN", "Graph": "LightGCN"}.items():
        got, expected = (Config("DTDN", config_dict={"backbone": name}).settings for name in (ours, shipped))
        assert got == expected | {"backbone": ours}


@pytest.mark.parametrize(
    ("backbone", "message"),
    [(type("Odd", (), {}), "is no backbone"), (type("Odd", (MF,), {"recipe": "GCN"}), "for Odd.recipe")],
)
def test_a_faulty_backbone_is_refused(clicks, backbone, message):
    registry.backbones.register(backbone)
    with pytest.raises(InputError, match=message):
        build("Vanilla", clicks, backbone="Odd")


def test_a_renamed_lightgcn_trains_as_lightgcn_does(clicks, caplog):
    """CausE and the penalty on norms depend on what a backbone does, and must not depend on its name."""
    registry.backbones.register(type("Renamed", (LightGCN,), {}))
    for model, settings in (("CausE", {"n_layers": 1, "separate_graphs": True}), ("MACR", {"reg_weight": 0.1})):
        ours, shipped = (
            trained(model, clicks, backbone=name, epochs=1, **settings)[0].model for name in ("Renamed", "LightGCN")
        )
        assert torch.equal(ours.backbone.table, shipped.backbone.table)
    assert "has no effect" not in caplog.text


def test_layer_dropout_gives_the_mean_of_the_dropped_layers(clicks):
    backbone = build("Vanilla", clicks, backbone="LightGCN", layer_dropout=0.5)[0].model.backbone.train()
    nodes = torch.tensor([3, 250, 300])
    torch.manual_seed(0)
    whole = backbone(nodes)
    torch.manual_seed(0)
    assert_close(whole, backbone.layers(nodes).mean(0))


def test_a_run_of_an_experiment_can_extend_the_cosine_recipe(clicks):
    runs = {"a": {"model": "PopNeg", "extends": "cosine", "init_scale": 0.3}}
    plan = read_experiment(None, {"runs": runs, "backbones": "MF,LightGCN"})
    on_mf, on_graph = (variant.config.typed for variant in variants(plan, clicks, {}))
    dtdn = Config("DTDN", config_dict={"backbone": "MF"}).typed
    assert (on_mf.score, on_mf.learning_rate, on_mf.init_scale) == ("cosine", dtdn.learning_rate, 0.3)
    assert on_graph.score == "dot"
    plan.runs["a"]["extends"] = "cosin"
    with pytest.raises(InputError, match="for 'extends'"):
        variants(plan, clicks, {})
