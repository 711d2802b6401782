"""A model's schema, defaults and search space, from its class. A subclass inherits those of its nearest ancestor."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import create_model

from recbole_debias import registry
from recbole_debias.errors import InputError, nearest
from recbole_debias.settings import layers
from recbole_debias.settings.files import PROPERTIES, read_settings, shipped
from recbole_debias.settings.schema import RecipeSettings, Settings

_SHARED_FILES = ("recipe", "cosine", "ease")
_PLAIN_MODEL = "Vanilla"  # A trained model that descends from none of ours starts from this one's files.


def has_settings(model_class: Any) -> bool:
    """Whether a model is written on our base classes, and not in RecBole's manner."""
    return hasattr(model_class, "Settings")


def inherits_from(model_class: Any) -> str | None:
    """The name of the files in `properties` that a model starts from: its own, or its nearest ancestor's."""
    for ancestor in model_class.__mro__:
        if registry.models.shipped.get(ancestor.__name__) == f"{ancestor.__module__}:{ancestor.__name__}":
            return str(ancestor.__name__)
    return _PLAIN_MODEL if has_settings(model_class) and issubclass(model_class.Settings, RecipeSettings) else None


def schema_of(model_class: Any) -> type[Settings]:
    """The model's `Settings`. A shared setting keeps its type and its checks there, whatever default it is given."""
    schema = model_class.Settings
    for base in model_class.__bases__:
        required = getattr(base, "Settings", Settings if len(model_class.__bases__) == 1 else object)
        if not (isinstance(schema, type) and issubclass(schema, required)):
            raise InputError(f"{model_class.__name__}.Settings must be a subclass of {base.__name__}.Settings.")
    shared: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in Settings.model_fields.items()
        if name in _written_defaults(schema)
    }
    return create_model(schema.__name__, __base__=schema, **shared) if shared else schema


def _written_defaults(schema: type[Settings]) -> dict[str, Any]:
    """The defaults that a user wrote in a `Settings` class. Ours are in `properties`."""
    written = {
        name
        for group in schema.__mro__
        if not group.__module__.startswith("recbole_debias.")
        for name in inspect.get_annotations(group)
    }
    return {
        name: field.get_default(call_default_factory=True)
        for name, field in schema.model_fields.items()
        if name in written and not field.is_required()
    }


def defaults_of(model_class: Any, backbone: Any) -> dict[str, Any]:
    """The files that the model inherits, under the defaults of its `Settings` class."""
    written, files = _written_defaults(model_class.Settings), inherits_from(model_class)
    from_files = _from_files(files, backbone or written.get("backbone")) if files else {}
    inherited = {key: value for key, value in from_files.items() if key in model_class.Settings.model_fields}
    if not model_class.needs_negatives:
        inherited["train_neg_sample_args"] = None
    return layers.merge(inherited, written)


def _from_files(model: str, backbone: Any = None) -> dict[str, Any]:
    """A model's file over the files that it lists under `extends`, each with its section for the backbone."""
    own = read_settings(shipped("model")[model])
    files = [*(read_settings(PROPERTIES / f"{name}.yaml") for name in own.pop("extends", [])), own]
    sections = [file.pop("per_backbone", {}) for file in files]
    if default := layers.merge(*files).get("backbone"):
        section = default if backbone is None else _section_of(backbone)
        files = [layers.merge(file, one.get(section, {})) for file, one in zip(files, sections, strict=True)]
    return layers.merge(*files)


def of_shared_file(name: Any, backbone: Any) -> dict[str, Any]:
    """One of the files that models list under `extends`, with its section for the backbone."""
    if name not in _SHARED_FILES:
        raise InputError(f"Bad value {name!r} for 'extends': {nearest(name, _SHARED_FILES)}")
    file = read_settings(PROPERTIES / f"{name}.yaml")
    sections = file.pop("per_backbone", {})
    return layers.merge(file, sections.get(_section_of(backbone), {}))


def _section_of(backbone: Any) -> str:
    """Each backbone says which section of the defaults suits it."""
    if not (isinstance(backbone, str) and backbone in registry.backbones):
        raise InputError(
            f"Bad value {backbone!r} for 'backbone': {nearest(backbone, registry.backbones.names())} "
            "Name one of your own as FILE.py:Class."
        )
    recipe = getattr(registry.backbones.get(backbone), "recipe", None)
    if recipe is None:
        raise InputError(f"{backbone} is no backbone. Make it a subclass of recbole_debias.model.backbones.Backbone.")
    if recipe not in registry.backbones.shipped:
        raise InputError(f"Bad value {recipe!r} for {backbone}.recipe: {nearest(recipe, registry.backbones.shipped)}")
    return str(recipe)


@functools.cache
def _keys_of_shipped_models() -> dict[str, set[str]]:
    return {name: set(_from_files(name)) for name in registry.models.shipped}


def models_with(key: str) -> list[str]:
    """Those of our models that have a setting. It is read from their files, so that none of them is imported."""
    return [name for name, keys in _keys_of_shipped_models().items() if key in keys]


def default_space(model_class: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The inherited search space, as far as the model has its settings, and the class's own `search_space`."""
    files = inherits_from(model_class)
    inherited = read_settings(shipped("search")[files]) if files else {}
    usable = {name: rule for name, rule in inherited.items() if layers.has_key(settings, name)}
    return usable | getattr(model_class, "search_space", {})
