"""Where the defaults live, and how settings are read from YAML."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from recbole_debias.errors import InputError

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel; beside it in a checkout.
PROPERTIES = _PACKAGE / "properties" if (_PACKAGE / "properties").is_dir() else _PACKAGE.parent / "properties"
RECBOLE = Path(find_spec("recbole").origin).parent  # type: ignore[union-attr, arg-type]


class _Loader(yaml.SafeLoader):
    """Also reads `1e-3` and `None` as RecBole users write them."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^None$"), ["N"])


def parse_value(text: str) -> Any:
    """The value that a flag's text spells; text that is no YAML stays text."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError):
        return text


def read_settings(path: str | Path) -> dict[str, Any]:
    try:
        settings = yaml.load(Path(path).read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"The settings file {path} is not valid YAML: {error}") from None
    if not isinstance(settings, dict | None):
        raise InputError(f"The settings file {path} must hold lines of 'key: value'.")
    return settings or {}


def shipped(folder: str) -> dict[str, Path]:
    """The files of one folder of `properties`, by name."""
    return {path.stem: path for path in sorted((PROPERTIES / folder).glob("*.yaml"))}
