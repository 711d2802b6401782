"""Reading a user's YAML within stated limits, so that a small text cannot take the machine's memory or time."""

import re
from typing import Any

import yaml

from recbole_debias.errors import InputError

MOST_BYTES = 1_000_000
MOST_VALUES = 100_000
MOST_DEPTH = 32
MOST_DIGITS = 100
_NUMBERS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


class _Loader(yaml.SafeLoader):
    """Measures the document as it reads, counting an alias as all that it stands for."""

    def __init__(self, text: str | bytes, origin: str) -> None:
        super().__init__(text)
        self.origin = origin
        self.values = self.characters = 0
        self.depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            node = super().compose_node(parent, index)
            self._count_again(node)
            return node
        self._enter()
        node = super().compose_node(parent, index)
        self._leave(node)
        return node

    def _count_again(self, node: Any) -> None:
        if node.end_mark is None:
            raise InputError(f"{self.origin} has an alias inside the value that it stands for.")
        self._enter()
        if isinstance(node, yaml.CollectionNode):
            children = node.value if isinstance(node, yaml.SequenceNode) else (n for pair in node.value for n in pair)
            for child in children:
                self._count_again(child)
        self._leave(node)

    def _enter(self) -> None:
        self.depth += 1
        self.values += 1
        if self.depth > MOST_DEPTH:
            raise InputError(f"{self.origin} is nested deeper than the limit of {MOST_DEPTH} levels.")
        if self.values > MOST_VALUES:
            raise InputError(f"{self.origin} is over the limit of {MOST_VALUES:,} values, with aliases written out.")

    def _leave(self, node: Any) -> None:
        self.depth -= 1
        if not isinstance(node, yaml.ScalarNode):
            return
        self.characters += len(node.value)
        if self.characters > MOST_BYTES:
            raise InputError(f"{self.origin} is over the limit of {MOST_BYTES:,} bytes, with aliases written out.")
        if node.tag in _NUMBERS and len(node.value) > MOST_DIGITS:
            raise InputError(f"{self.origin} has a number that is over the limit of {MOST_DIGITS} digits.")


# `1e-3` and `None`, as RecBole users write them.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^None$"), ["N"])


def load(text: str | bytes, origin: str) -> Any:
    """Raises `InputError`, which begins with `origin`, past a limit, and `yaml.YAMLError` for what is no YAML."""
    if len(text) > MOST_BYTES:
        raise InputError(f"{origin} is over the limit of {MOST_BYTES:,} bytes.")
    try:
        return _Loader(text, origin).get_single_data()
    except InputError:
        raise
    except (ValueError, LookupError, AttributeError) as error:  # PyYAML's, for values such as `!!bool maybe`.
        raise yaml.YAMLError(f"a value does not fit its type ({error})") from None
