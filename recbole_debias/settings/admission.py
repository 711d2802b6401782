"""The settings that name a model, a backbone, a sampler, a split or a metric.

The user may give each as a name, as a reference (`FILE.py:Name`, `module:Name`) or as the object itself. Admitting it
registers it and leaves its plain name, which is all that a run stores. Stored settings are never admitted.
"""

from collections.abc import Callable, Mapping
from typing import Any

from recbole_debias import registry
from recbole_debias.errors import InputError
from recbole_debias.registry import Registry, is_reference
from recbole_debias.settings import layers
from recbole_debias.settings.files import aliases, stock_model_names

Visit = Callable[[Registry, Any], Any]

_ONE_NAME = {
    "model": registry.models,
    "backbone": registry.backbones,
    "train_neg_sample_args.distribution": registry.samplers,
}
_LISTS = {"models": registry.models, "backbones": registry.backbones, "metrics": registry.metrics}
_USUAL_K = 20  # For a validation metric that is given as an object, and so cannot have its `@K`.


def as_list(value: Any) -> list[Any]:
    """A list from a list, from text with commas, or from one object."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return list(value) if isinstance(value, list | tuple) else [value]


def visit_parts(key: str, value: Any, visit: Visit) -> Any:
    """The value of the setting `key`, which may be dotted, with each part in it replaced by `visit(registry, part)`."""
    if value is None:
        return None
    if key in _ONE_NAME:
        return visit(_ONE_NAME[key], value)
    if key in _LISTS:
        return [visit(_LISTS[key], part) for part in as_list(value)]
    if key == "valid_metric":
        if callable(value):
            return f"{visit(registry.metrics, value)}@{_USUAL_K}"
        if isinstance(value, str) and "@" in value:
            metric, _, k = value.rpartition("@")
            return f"{visit(registry.metrics, metric)}@{k}"
    if key == "eval_args.split":
        if isinstance(value, Mapping):
            return {visit(registry.splits, split): arguments for split, arguments in value.items()}
        return value if value == "auto" else visit(registry.splits, value)
    if key in ("eval_args", "train_neg_sample_args") and isinstance(value, Mapping):
        return {inner: visit_parts(f"{key}.{inner}", one, visit) for inner, one in value.items()}
    return value


class Admission:
    """Admits what one command is given. It may run the user's code."""

    def __init__(self) -> None:
        self._admitted: dict[tuple[str, str], Any] = {}

    def name(self, kind: Registry, given: Any) -> Any:
        """The plain name of a reference or an object. Any other value stays as it is, for the checks to judge."""
        is_object = callable(given) and hasattr(given, "__name__")
        if not (is_object or (isinstance(given, str) and is_reference(given))):
            return given
        name = kind.admit(given)
        if name in kind and self._admitted.setdefault((kind.kind, name), kind.get(name)) is not kind.get(name):
            raise InputError(f"Two different {kind.kind}s are named {name}. Give one of them another name.")
        return name

    def value(self, key: str, value: Any) -> Any:
        return visit_parts(key, value, self.name)

    def settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self.value(key, value) for key, value in settings.items()}


def admitted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """One layer of the user's own settings, normalised, and with a plain name for each part."""
    return Admission().settings(layers.normalise(settings))


def admit_for_report(**parts: Any) -> None:
    """Register the outside parts that the runs of a folder use. A comparison may use several of each kind."""
    admission = Admission()
    for key, value in layers.normalise(parts).items():
        if key not in (*_ONE_NAME, *_LISTS, "valid_metric", "eval_args", "train_neg_sample_args"):
            raise InputError(f"report takes no setting such as '{key}'.")
        for one in as_list(value):
            admission.value(key, one)


def refuse_missing_code(stored: Mapping[str, Any]) -> None:
    """Say how to supply the model or the backbone of stored settings, if this process does not have it."""
    known = {
        "model": [*registry.models.names(), *aliases(), *stock_model_names()],
        "backbone": registry.backbones.names(),
    }
    for key, names in known.items():
        if (name := stored.get(key)) is not None and name not in names:
            raise InputError(
                f"The run uses the {key} '{name}', which is not installed or registered here. Opening a run never runs "
                f"code that its folder names, so repeat --{key}=FILE.py:Class. In Python, pass the class as `{key}`."
            )
