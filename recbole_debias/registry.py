"""Models, backbones, samplers, splits and metrics, by name. This module imports none of them until one is asked for.

There are three ways in, and ours take the third as an installed package's do:

- `registry.models.register(Mine)`, also as a decorator;
- a reference that the user gives, `FILE.py:Name` or `module:Name`;
- a name with a reference: an entry point in the group `recbole_debias.models`, or a line of `properties/registry.yaml`.
"""

import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from recbole_debias.errors import InputError, nearest
from recbole_debias.settings.files import PROPERTIES, aliases, read_settings, stock_model_names


class Registry:
    """The classes or functions of one kind, each under its `__name__`.

    `reserved` gives names that mean something else already, and that no outside entry may take.
    """

    def __init__(self, kind: str, reserved: Callable[[], list[str]] = list) -> None:
        self.kind, self._reserved = kind, reserved
        self._loaded: dict[str, Any] = {}

    @functools.cached_property
    def shipped(self) -> dict[str, str]:
        """The reference of each of our own."""
        return dict(read_settings(PROPERTIES / "registry.yaml")[self.kind])

    @functools.cached_property
    def _installed(self) -> dict[str, str]:
        points = importlib.metadata.entry_points(group=f"recbole_debias.{self.kind}s")
        return {point.name: point.value for point in points if not self._is_reserved(point.name)}

    def _is_reserved(self, name: str) -> bool:
        return name.lower() in map(str.lower, self._reserved())

    def names(self) -> list[str]:
        """Every name that `get` knows."""
        return list(self.shipped | self._installed | self._loaded)

    def __contains__(self, name: object) -> bool:
        return name in self._loaded or name in self.shipped or name in self._installed

    def register[Entry](self, entry: Entry) -> Entry:
        """Make `entry` known under its `__name__`, and return it. It replaces an earlier one, unless that is ours."""
        name = entry.__name__  # type: ignore[attr-defined]
        is_reserved = self._is_reserved(name)
        if is_reserved and entry.__module__.partition(".")[0] in ("recbole", "recbole_debias"):
            return entry  # It is the one that the name is reserved for.
        if is_reserved or (name in self.shipped and entry is not self.get(name)):
            raise InputError(f"There is a {self.kind} named {name} already. Give yours another name, such as My{name}.")
        self._loaded[name] = entry
        return entry

    def register_as(self, name: str, entry: Any) -> None:
        """Take over one of another process's `outsiders`. An entry point's name need not be its entry's."""
        self._loaded[name] = entry

    def get(self, name: str) -> Any:
        """The entry of a name. It takes no reference, so a name from a stored run cannot bring in any code."""
        if name not in self._loaded:
            if name not in self:
                raise InputError(f"Unknown {self.kind} '{name}'. {nearest(name, self.names())}")
            self._loaded[name] = _imported(self.shipped.get(name) or self._installed[name])
        return self._loaded[name]

    def admit(self, given: Any) -> str:
        """The name of what the user has just given: a name, a reference or the entry itself. It may run their code."""
        if isinstance(given, str) and not is_reference(given):
            return given
        entry = _imported(given) if isinstance(given, str) else given
        if not (callable(entry) and hasattr(entry, "__name__")):
            raise InputError(f"{given} is no {self.kind}: it is neither a class nor a function.")
        return str(self.register(entry).__name__)

    def outsiders(self) -> dict[str, Any]:
        """The entries in use that are not ours, which another process would not know."""
        return {name: entry for name, entry in self._loaded.items() if name not in self.shipped}


def is_reference(text: str) -> bool:
    return ":" in text


def _imported(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if not (name and place) or (place.startswith(".") and not place.endswith(".py")):
        raise InputError(f"Write '{reference}' as FILE.py:Name or as module:Name.")
    try:
        module = _module_of_file(Path(place).expanduser()) if place.endswith(".py") else importlib.import_module(place)
    except (ImportError, OSError, SyntaxError) as error:
        raise InputError(f"Cannot import {place}: {error}") from None
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise InputError(f"{place} has no '{name}'. {nearest(name, own)}")
    return getattr(module, name)


def _module_of_file(path: Path) -> ModuleType:
    """A file is run once for each content that it has, under a name that no other module takes."""
    source = path.read_bytes()
    name = f"_outside_{path.stem.replace('.', '_')}_{hashlib.sha256(source).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


models = Registry("model", reserved=lambda: [*stock_model_names(), *aliases()])
backbones = Registry("backbone")
samplers = Registry("sampler")
splits = Registry("split")
metrics = Registry("metric")
ALL = (models, backbones, samplers, splits, metrics)
