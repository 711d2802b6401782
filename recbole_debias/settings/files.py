"""Where the defaults live, and how settings are read from YAML."""

import copy
import functools
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from recbole_debias.errors import InputError
from recbole_debias.settings import safe_yaml

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel; beside it in a checkout.
PROPERTIES = _PACKAGE / "properties" if (_PACKAGE / "properties").is_dir() else _PACKAGE.parent / "properties"
RECBOLE = Path(find_spec("recbole").origin).parent  # type: ignore[union-attr, arg-type]


def parse_value(text: str, origin: str = "A value") -> Any:
    """The value that a flag's text spells; text that is no YAML stays text."""
    try:
        return safe_yaml.load(text, origin)
    except yaml.YAMLError:
        return text


@functools.lru_cache(maxsize=64)
def _parsed(text: bytes, origin: str) -> Any:
    """Every config reads the same files of defaults, and parsing them is most of its time."""
    return safe_yaml.load(text, origin)


def read_settings(path: str | Path) -> dict[str, Any]:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            text = file.read(safe_yaml.MOST_BYTES + 1)
        settings = copy.deepcopy(_parsed(text, f"The settings file {path}"))
    except OSError as error:
        raise InputError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"The settings file {path} is not valid YAML: {error}") from None
    if not isinstance(settings, dict | None):
        raise InputError(f"The settings file {path} must hold lines of 'key: value'.")
    return settings or {}


def shipped(folder: str) -> dict[str, Path]:
    """The files of one folder of `properties`, by name."""
    return {path.stem: path for path in sorted((PROPERTIES / folder).glob("*.yaml"))}


def aliases() -> dict[str, dict[str, Any]]:
    """Other names of our models, each with its model and the settings of its variant."""
    return read_settings(PROPERTIES / "aliases.yaml")


def stock_model_names() -> list[str]:
    """The names of RecBole's own models, found without importing any."""
    with_files = [path.stem for path in (RECBOLE / "properties" / "model").glob("*.yaml")]
    return [*with_files, "Random"]  # It alone has no settings, and so no file.
