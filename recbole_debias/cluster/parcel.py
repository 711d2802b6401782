"""The user's own models and other parts, on their way to Ray's workers, whose nodes may not have the user's files."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

from recbole_debias import registry
from recbole_debias.errors import InputError

_ON_EVERY_NODE = ("recbole_debias", "recbole", "torch")


class Parcel(NamedTuple):
    """Each entry is pickled with its code. A parcel only ever travels through Ray, and is never stored."""

    entries: dict[str, dict[str, bytes]]  # By kind, then by name.

    @classmethod
    def pack(cls) -> Self:
        """All the outside parts that are in use in this process."""
        return cls(
            {kind.kind: {name: _by_value(one) for name, one in kind.outsiders().items()} for kind in registry.ALL}
        )

    def unpack(self) -> None:
        """Register them in this process."""
        for kind in registry.ALL:
            for name, pickled in self.entries[kind.kind].items():
                kind.register_as(name, pickle.loads(pickled))


def _packages_of(entry: Any) -> Iterator[str]:
    """The top-level modules that define an entry and the user's own classes that it inherits from."""
    for defined in getattr(entry, "__mro__", [entry]):
        package = defined.__module__.partition(".")[0]
        if package in sys.modules and package not in (*_ON_EVERY_NODE, *sys.stdlib_module_names):
            yield package


def _by_value(entry: Any) -> bytes:
    from ray import cloudpickle

    with ExitStack() as stack:
        for package in set(_packages_of(entry)) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[package])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[package])
        try:
            return bytes(cloudpickle.dumps(entry))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"{entry.__name__} cannot be sent to Ray's workers: {error}. Create that object inside a method, and "
                "not at the top of the file."
            ) from None
