"""Search spaces, from our YAML files and from RecBole's parameter files. Nothing in them is run as code."""

import ast
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from recbole_debias.config.files import parse_value, read_settings
from recbole_debias.errors import InputError, nearest

_BOUNDS = {"uniform": 2, "loguniform": 2, "quniform": 3, "randint": 2}


class Dimension(NamedTuple):
    kind: str  # `choice`, or one of `_BOUNDS`.
    values: list[Any]  # The choices; or the lowest value, the highest and, for `quniform`, the step.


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
        and values[0] < values[1]
        and (kind != "loguniform" or values[0] > 0)
        and (kind != "quniform" or values[2] > 0)
    ):
        raise InputError(f"Bad bounds {values} for '{name}': {kind} takes {_BOUNDS[kind]} numbers, the lowest first.")
    return Dimension(kind, list(values))


def space_from(description: Mapping[str, Any]) -> Space:
    """`key: [a, b]` is a choice, and `key: {loguniform: [low, high]}` a range."""
    return {
        name: _dimension(
            name, *(next(iter(rule.items())) if isinstance(rule, dict) and len(rule) == 1 else ("choice", rule))
        )
        for name, rule in description.items()
    }


def read_parameter_file(path: str | Path) -> Space:
    """Lines such as `learning_rate choice [0.01,0.001]`. As in RecBole, `loguniform` bounds are natural logarithms."""
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the parameter file {path}: {error}") from None
    space = {}
    for line in filter(None, (line.partition("#")[0].strip() for line in lines)):
        try:
            name, kind, text = line.split(maxsplit=2)
        except ValueError:
            raise InputError(f"In {path}, write '{line}' as NAME KIND VALUES, such as: epochs choice [5,10]") from None
        try:
            values = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            values = parse_value(text)
        space[name] = _dimension(name, kind.replace("loguniform", "uniform"), values)
        if kind == "loguniform":
            space[name] = Dimension(kind, [math.exp(min(bound, 700)) for bound in values])
    return space


def read_space(path: str | Path) -> Space:
    return space_from(read_settings(path)) if Path(path).suffix in (".yaml", ".yml") else read_parameter_file(path)
