"""Search spaces, from our YAML files and from RecBole's parameter files. Nothing in them is run as code."""

import ast
import itertools
import math
import os
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from recbole_debias.errors import InputError, nearest
from recbole_debias.outputs import expanded
from recbole_debias.settings.files import parse_value, read_settings

_BOUNDS = {"uniform": 2, "loguniform": 2, "quniform": 3, "randint": 2}
_MOST_BYTES, _DEEPEST_BRACKETS = 100_000, 20  # Of a parameter file.


class Dimension(NamedTuple):
    kind: str  # `choice`, or one of `_BOUNDS`.
    values: list[Any]  # The choices; or the lowest value, the highest and, for `quniform`, the step.

    @property
    def is_whole(self) -> bool:
        """Whether it is a range of whole numbers."""
        return self.kind == "randint" or (self.kind == "quniform" and isinstance(self.values[2], int))


Space = dict[str, Dimension]


def _dimension(name: str, kind: str, values: Any) -> Dimension:
    if kind != "choice" and kind not in _BOUNDS:
        raise InputError(
            f"Unknown kind '{kind}' for '{name}' in the search space. {nearest(kind, ['choice', *_BOUNDS])}"
        )
    if not (isinstance(values, list | tuple) and values):
        raise InputError(f"The search space needs a list of values for '{name}', not {values!r}.")
    if kind != "choice" and not (
        len(values) == _BOUNDS[kind]
        and all(isinstance(value, int if kind == "randint" else int | float) for value in values)
        and all(abs(value) < 1e300 for value in values)
        and values[0] < values[1]
        and (kind != "loguniform" or values[0] > 0)
        and (kind != "quniform" or values[2] > 0)
    ):
        raise InputError(f"Bad bounds {values} for '{name}': {kind} takes {_BOUNDS[kind]} numbers, the lowest first.")
    return Dimension(kind, list(values))


def within_steps(name: str, dimension: Dimension) -> Dimension:
    """`quniform` draws multiples of its step. Ray, unlike RecBole, takes only bounds that are such multiples."""
    if dimension.kind != "quniform":
        return dimension
    low, high, step = (Decimal(str(value)) for value in dimension.values)  # In binary, 0.3 is no multiple of 0.1.
    first, last = math.ceil(low / step), math.floor(high / step)
    if first > last:
        raise InputError(f"Bad bounds {dimension.values} for '{name}': no multiple of {step} lies between them.")
    number = int if dimension.is_whole else float
    return Dimension("quniform", [number(first * step), number(last * step), number(step)])


def space_from(description: Mapping[str, Any]) -> Space:
    """`key: [a, b]` is a choice, and `key: {loguniform: [low, high]}` a range."""
    return {
        name: _dimension(
            name, *(next(iter(rule.items())) if isinstance(rule, dict) and len(rule) == 1 else ("choice", rule))
        )
        for name, rule in description.items()
    }


def _read_lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"The parameter file {path} is larger than the limit of {_MOST_BYTES:,} bytes.")
        return content.decode("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the parameter file {path}: {error}") from None


def _parse_values(name: str, text: str) -> Any:
    """Python's literals as in RecBole, or else YAML."""
    depths = itertools.accumulate(1 if bracket in "([{" else -1 for bracket in re.findall(r"[][(){}]", text))
    if max(depths, default=0) > _DEEPEST_BRACKETS:
        raise InputError(f"The values of '{name}' are nested deeper than the limit of {_DEEPEST_BRACKETS} brackets.")
    try:
        return ast.literal_eval(text)
    except RecursionError, MemoryError:  # Python's parser raises either one when its stack is full.
        raise InputError(f"The values of '{name}' are nested too deeply to be read.") from None
    except ValueError, SyntaxError, TypeError:
        return parse_value(text, f"The list for '{name}'")


def read_parameter_file(path: str | os.PathLike[str]) -> Space:
    """Lines such as `learning_rate choice [0.01,0.001]`. As in RecBole, `loguniform` bounds are natural logarithms."""
    lines = _read_lines(expanded(path))
    space = {}
    for line in filter(None, (line.partition("#")[0].strip() for line in lines)):
        try:
            name, kind, text = line.split(maxsplit=2)
        except ValueError:
            raise InputError(f"In {path}, write '{line}' as NAME KIND VALUES, such as: epochs choice [5,10]") from None
        values = _parse_values(name, text)
        space[name] = _dimension(name, kind.replace("loguniform", "uniform"), values)
        if kind == "loguniform":
            space[name] = Dimension(kind, [math.exp(min(bound, 700)) for bound in values])
    return space


def read_space(path: str | os.PathLike[str]) -> Space:
    is_yaml = Path(path).suffix in (".yaml", ".yml")
    return space_from(read_settings(expanded(path))) if is_yaml else read_parameter_file(path)
