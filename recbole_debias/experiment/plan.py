"""Which runs a comparison makes: from flags, or from an experiment file."""

import itertools
import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from recbole_debias.config import Config
from recbole_debias.config.config import Data
from recbole_debias.errors import InputError, nearest
from recbole_debias.experiment import run_files
from recbole_debias.experiment.workers import SHARED
from recbole_debias.model.ranker import grid
from recbole_debias.outputs import expanded
from recbole_debias.settings import layers, model_defaults
from recbole_debias.settings.admission import Admission, as_list
from recbole_debias.settings.checking import check
from recbole_debias.settings.files import read_settings, shipped
from recbole_debias.settings.schema import Group, Listed, Names, Seed, Whole

logger = logging.getLogger(__name__)

_COMMON_BACKBONE = "MF"
_OF_THE_WHOLE_STUDY = {"gpu_id", "output", "checkpoint_dir", "resume"}


class Experiment(Group):
    """The content of an experiment file."""

    settings: dict[str, Any] = {}
    models: Names = []
    # By name: its own settings, `config_files` and `seeds`, a `sweep` of lists to go through, and a `space` to search.
    runs: dict[str, dict[str, Any]] = {}
    backbones: Names = []
    seeds: Annotated[list[Seed], Listed, Field(min_length=1)] | None = None
    baseline: str | None = None
    trials: Whole = 0


@dataclass
class Variant:
    """One row of the result table."""

    name: str
    family: str  # The name before its sweep and backbone were added.
    config: Config
    seeds: list[int]
    point: dict[str, Any] = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)  # The settings that were given, which a search leaves alone.
    space: dict[str, Any] | None = None  # What to search, in place of the model's default space.

    def settings(self, seed: int) -> dict[str, Any]:
        """All the settings of its run with one seed."""
        named = {"model": self.config.model, "dataset": self.config.dataset, "seed": seed}
        return self.config.settings | named | {"output": None, "resume": False}

    def folder(self, number: int, seed: int) -> str:
        return f"runs/{number:02d}-{re.sub(r'[^A-Za-z0-9.]+', '-', self.name).strip('-.')[:60]}-seed{seed}"


def read_experiment(experiment: str | os.PathLike[str] | None, flags: Mapping[str, Any]) -> Experiment:
    """A file, or a shipped one by name, under the `flags` that are not `None`. `models` replaces the file's runs."""
    content: dict[str, Any] = {}
    if experiment:
        path = expanded(experiment) if expanded(experiment).exists() else shipped("experiment").get(str(experiment))
        if path is None:
            raise InputError(
                f"There is no experiment file '{experiment}'. {nearest(experiment, shipped('experiment'))}"
            )
        content = read_settings(os.fspath(path))
    if flags.get("models"):
        content.pop("runs", None)
    content |= {key: value for key, value in flags.items() if value is not None}
    plan = Experiment(**check(Experiment, _with_plain_names(content)))
    if flags.get("seeds") is not None:
        for run in plan.runs.values():
            run.pop("seeds", None)
    if not (plan.models or plan.runs):
        raise InputError("Name what to compare, such as --models=Vanilla,PopNeg,DTDN, or give an --experiment.")
    return plan


def _with_plain_names(content: Mapping[str, Any]) -> dict[str, Any]:
    """Admit the outside parts of an experiment, wherever it names them. What is malformed is left to the check."""
    admission = Admission()

    def plain_settings(settings: Any) -> Any:
        return admission.settings(layers.normalise(settings)) if isinstance(settings, dict) else settings

    def plain_run(run: Any) -> Any:
        run = {run_files.KEY: run} if isinstance(run, str) else plain_settings(run)
        if isinstance(run, dict) and isinstance(run.get("sweep"), dict):
            for key, values in run["sweep"].items():
                if isinstance(values, list):
                    run["sweep"][key] = [admission.value(key, value) for value in values]
        return run

    plain = admission.settings(content)
    if "settings" in plain:
        plain["settings"] = plain_settings(plain["settings"])
    if isinstance(plain.get("runs"), dict):
        plain["runs"] = {name: plain_run(run) for name, run in plain["runs"].items()}
    # The name of a run may have a colon too.
    if "baseline" in plain and plain["baseline"] in as_list(content.get("models")):
        plain["baseline"] = admission.value("model", plain["baseline"])
    return plain


def variants(plan: Experiment, dataset: Data, shared: Mapping[str, Any]) -> list[Variant]:
    """The rows of the result table. A `shared` setting goes to the models that have it."""
    shared = {"dial": True, **shared}  # The dial lifts any model, so all get it or none does.
    runs = {model: {"model": model} for model in plan.models} | plan.runs
    files = {name: run_files.read_run_files(name, run) for name, run in runs.items()}
    shared = run_files.with_split_of_files(shared, dataset, files)
    # The model and the backbone of a run's files count as named by the run itself.
    runs = {name: _only(files[name], "model", "backbone") | run for name, run in runs.items()}
    defaults = {name: Config(run.get("model", shared.get("model"))) for name, run in runs.items()}
    if sequential := next((config for config in defaults.values() if config.is_sequential), None):
        shared = layers.merge({"eval_args": sequential.settings["eval_args"]}, shared)  # All get its split.
    backbones = _backbones_by_run(plan, runs, defaults, shared)
    found = []
    for name, run in runs.items():
        run_settings, sweep, seeds = _parts_of_run(name, run, plan.seeds)
        extends, space = run_settings.pop("extends", None), run_settings.pop("space", None)
        if not isinstance(space, dict | None):
            raise InputError(f"The space of '{name}' must give each setting a list of values or a range.")
        if extends and not defaults[name].backbone:
            raise InputError(f"The run '{name}' cannot extend '{extends}': its model has no backbone.")
        usable = _usable_by(defaults[name], shared, everyone=list(defaults.values()))
        for backbone, point in itertools.product(backbones.get(name) or [None], grid(sweep)):
            of_run = layers.merge(layers.normalise(run_settings | point), {"backbone": backbone} if backbone else {})
            fixed = layers.merge(usable, of_run)
            if extends:
                on_backbone = (usable | of_run).get("backbone") or defaults[name].backbone
                of_run = layers.merge(model_defaults.of_shared_file(extends, on_backbone), of_run)
            settings = layers.merge(run_files.of_the_model(files[name]), usable, of_run)
            config = Config(dataset=dataset, config_dict=settings)
            label = _label(name, point, config)
            found.append(Variant(label, name, config, seeds or [config.typed.seed], point, fixed, space))
    return found


def _only(settings: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: settings[key] for key in keys if settings.get(key)}


def _backbones_by_run(
    plan: Experiment, runs: Mapping[str, Any], defaults: Mapping[str, Config], shared: Mapping[str, Any]
) -> dict[str, Sequence[str | None]]:
    """The backbones to go through, for each run whose model has one and that does not name it."""
    left_open = [name for name, run in runs.items() if defaults[name].backbone and not _names_its_backbone(run)]
    backbones = plan.backbones
    if not (backbones or shared.get("backbone")) and len({defaults[name].backbone for name in left_open}) > 1:
        logger.info("The models' default backbones differ, so all get %s. --backbones names others.", _COMMON_BACKBONE)
        backbones = [_COMMON_BACKBONE]
    return dict.fromkeys(left_open, backbones)


def _parts_of_run(
    name: str, run: Mapping[str, Any], common_seeds: list[int] | None
) -> tuple[dict[str, Any], dict[str, list[Any]], list[int] | None]:
    """A run's settings, its sweep and its seeds, checked."""
    settings = {key: value for key, value in run.items() if key != run_files.KEY}
    sweep = settings.pop("sweep", {})
    seeds = check(Experiment, {"seeds": settings.pop("seeds", common_seeds)})["seeds"]
    if not (isinstance(sweep, dict) and all(isinstance(values, list) and values for values in sweep.values())):
        raise InputError(f"The sweep of '{name}' must give each setting a list of values.")
    keys = layers.normalise(settings | sweep).keys()
    if common := keys & (SHARED - {"keep_intervened"}):
        raise InputError(f"The run '{name}' sets '{min(common)}', but all runs share one split and one way of scoring.")
    if misplaced := keys & _OF_THE_WHOLE_STUDY:
        raise InputError(f"The run '{name}' sets '{min(misplaced)}', which is a setting of the whole comparison.")
    return settings, sweep, seeds


def _usable_by(defaults: Config, shared: Mapping[str, Any], everyone: Sequence[Config]) -> dict[str, Any]:
    """The shared settings that go to the model of these defaults."""
    taken = {*defaults.settings, "model", "dataset"}
    # A key that no model declares goes to those that take any key. If there are none, each will refuse it.
    if defaults.takes_any_key or not any(config.takes_any_key for config in everyone):
        taken |= shared.keys() - {key for config in everyone for key in config.settings}
    if defaults.typed.train_neg_sample_args is None and isinstance(shared.get("train_neg_sample_args"), dict):
        taken.remove("train_neg_sample_args")
    return {key: value for key, value in shared.items() if key in taken}


def _label(name: str, point: Mapping[str, Any], config: Config) -> str:
    words = [name, *(f"{key.rpartition('.')[2]}={value}" for key, value in point.items())]
    if config.backbone:
        words.append(f"({config.backbone})")
    return " ".join(words)


def _names_its_backbone(run: Mapping[str, Any]) -> bool:
    sweep = run.get("sweep")
    return "backbone" in run or (isinstance(sweep, dict) and "backbone" in sweep)


def split_config(table: Sequence[Variant], dataset: Data, shared: Mapping[str, Any]) -> Config:
    """The settings that make the one split of a comparison. They do not depend on the order of its runs.

    A sequential model needs validation rows that follow the training rows, so where there is one, it decides.
    """
    config = min(table, key=lambda variant: (not variant.config.is_sequential, variant.name)).config
    seeds = {key: shared[key] for key in ("seed", "split_seed") if key in shared}  # Not one run's own seed.
    settings = {key: value for key, value in config.settings.items() if key != "seed"} | seeds
    return Config(config.model, dataset, config_dict=settings | {"dataset": config.dataset, "keep_intervened": 1})
