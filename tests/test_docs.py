"""The manual says what the code does."""

import configparser
import json
import os
import re

import pytest
from helpers import ROOT, SEQUENTIAL
from recbole.utils import get_model

from recbole_debias.config import Config
from recbole_debias.model.embedding import EmbeddingSettings
from recbole_debias.settings import schema
from recbole_debias.settings.files import shipped

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INTRODUCTION = """# Settings

Give a setting as `--key=value`, in a YAML file (`-c FILE`), or as a keyword in Python. The first of these wins: flags,
`config_dict`, files, the data set's preset, the model's defaults, the overall defaults. `eval_args` and
`train_neg_sample_args` merge key by key, and `--eval_args.mode=uni100` sets one key. `~` means empty.
A setting with *candidates* takes one value, or a list from which validation chooses.

An unknown key or a bad value is refused, with the nearest right one. So is a setting that the run would not honour,
such as `order: TO` beside an intervened split, and so are two files that name different models. A file may hold keys of
other models, which are ignored with a warning. A setting of a part that is switched off, such as `n_layers` on MF, is
accepted, so that one search or comparison can cover runs with and without that part.

RecBole's keys for loading columns and sizing evaluation batches are accepted and have no effect. `require_pow` reaches
the stock models that read it, `alias_of_item_id` may name the history column, and `repeatable` is true for sequential
models and false for the others. RecBole's other keys that are not listed here must stay at their defaults. A stock
model also takes its own keys.

In Python, `config[key] = value` is checked, and gives the config that `config_dict` would have given. Set a value
before you build the data set, loader, model or trainer that reads it; training refuses a change that came too late.

A YAML file or a flag's value may hold 1,000,000 bytes and 100,000 values, counting each alias as all that it stands
for. It may be 32 levels deep and name 1,000 settings, and a number may have 100 digits.

The defaults are in `properties/`, where a model's file may change the shared ones, for each backbone.
This page is generated: `UPDATE_DOCS=1 pytest tests/test_docs.py`.
"""


def section(title, group, defaults, *inherited):
    names = [name for name in group.model_fields if not any(name in base.model_fields for base in inherited)]
    shown = {name: f"`{json.dumps(defaults[name]).replace('null', '~')}`" for name in names}
    shown |= {name: "see below" for name in names if name.endswith("_args")}
    lines = [f"| `{name}` | {shown[name]} | {group.model_fields[name].description} |" for name in names]
    return "\n".join([f"\n## {title}\n", "| key | default | meaning |", "|---|---|---|", *lines, ""]) if lines else ""


def settings_page():
    plain = Config("Vanilla", "none").settings
    page = INTRODUCTION + section("The run", schema.RunSettings, plain) + section("Data", schema.DataSettings, plain)
    page += section("Evaluation", schema.EvaluationSettings, plain) + section(
        "`eval_args`", schema.EvalArgs, plain["eval_args"]
    )
    page += section("Training (defaults of `Vanilla` on MF)", schema.TrainingSettings, plain)
    page += section("`train_neg_sample_args`", schema.NegativeSampling, plain["train_neg_sample_args"])
    page += section("Our trained models", schema.RecipeSettings, plain, schema.Settings)
    page += section(
        "Embedding methods (the `ease_` keys are also `PopEASE`'s)", EmbeddingSettings, plain, schema.RecipeSettings
    )
    for model in shipped("model"):
        group = get_model(model).Settings
        page += section(
            model, group, Config(model).settings, schema.RecipeSettings if model in SEQUENTIAL else EmbeddingSettings
        )
    return page


def test_the_settings_page_is_current():
    path = ROOT / "docs" / "settings.md"
    if os.environ.get("UPDATE_DOCS"):
        path.write_text(settings_page(), "utf-8")
    assert path.read_text("utf-8") == settings_page()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_experiment_names_exist(page):
    text = page.read_text("utf-8")
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
    assert set(re.findall(r"(?:--experiment=|-c )([a-z]+-[a-z-]+)", text)) <= {
        *shipped("experiment"),
        *shipped("settings"),
    }


def test_a_wheel_holds_every_package():
    listed = configparser.ConfigParser()
    listed.read(ROOT / "setup.cfg")
    folders = [path.parent.relative_to(ROOT) for path in ROOT.glob("recbole_debias/**/__init__.py")]
    assert {".".join(folder.parts) for folder in folders} <= set(listed["options"]["packages"].split())
