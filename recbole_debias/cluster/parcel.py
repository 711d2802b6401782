"""The user's own models and other parts, on their way to Ray's workers, whose nodes may not have the user's files."""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple, Self

import recbole_debias
from recbole_debias import registry
from recbole_debias.errors import InputError

_ON_EVERY_NODE = ("recbole_debias", "recbole", "torch")


class Parcel(NamedTuple):
    """Each entry is pickled with its code. A parcel only ever travels through Ray, and is never stored."""

    entries: dict[str, dict[str, bytes]]  # By kind, then by name.

    @classmethod
    def pack(cls) -> Self:
        """All the outside parts that are in use in this process."""
        entries = {
            kind.kind: {name: _pickled(one, [one], one.__name__) for name, one in kind.outsiders().items()}
            for kind in registry.ALL
        }
        return cls(entries)

    def unpack(self) -> None:
        """Register them in this process."""
        for kind in registry.ALL:
            for name, pickled in self.entries[kind.kind].items():
                kind.register_as(name, pickle.loads(pickled))


class WithOutsideCode:
    """A function that holds a model, for workers that may lack its class. Each worker unpacks a copy of its own."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        outsiders = [one for kind in registry.ALL for one in kind.outsiders().values()]
        self._pickled = _pickled(work, outsiders, "The model")

    @cached_property
    def _work(self) -> Callable[[Any], Any]:
        recbole_debias.register()  # RecBole must be repaired before the model's class imports it.
        return pickle.loads(vars(self).pop("_pickled"))

    def __call__(self, block: Any) -> Any:
        return self._work(block)


def _packages_of(entry: Any) -> Iterator[str]:
    """The top-level modules that define an entry and the user's own classes that it inherits from."""
    for defined in getattr(entry, "__mro__", [entry]):
        package = defined.__module__.partition(".")[0]
        if package in sys.modules and package not in (*_ON_EVERY_NODE, *sys.stdlib_module_names):
            yield package


def _pickled(value: Any, entries: Iterable[Any], name: str) -> bytes:
    """`value`, with whatever code it needs from the packages of the entries."""
    from ray import cloudpickle

    packages = {package for entry in entries for package in _packages_of(entry)}
    with ExitStack() as stack:
        for package in packages - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[package])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[package])
        try:
            return bytes(cloudpickle.dumps(value))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"{name} cannot be sent to Ray's workers: {error}. Create that object inside a method, and "
                "not at the top of the file."
            ) from None
