"""Turning a bad setting into a message that names the nearest right one."""

import reprlib
import typing
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from recbole_debias.errors import InputError, nearest

_MOST_LINES = 20
_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlevel = 200, 2


def check(schema: type[BaseModel], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as plain values of the right types, or an `InputError` with a line for each bad one."""
    try:
        return schema.model_validate(settings).model_dump(mode="json")
    except ValidationError as error:
        # A union reports once for each member; one line a setting is enough.
        problems = list({problem["loc"][:1]: problem for problem in error.errors()}.values())
        raise InputError("\n".join(_explain(schema, problem) for problem in problems[:_MOST_LINES])) from None


def _explain(schema: type[BaseModel], problem: Mapping[str, Any]) -> str:
    path: list[str] = []
    for step in problem["loc"]:
        if step not in schema.model_fields:
            if problem["type"] == "extra_forbidden":
                return f"Unknown setting '{'.'.join([*path, step])}'. {nearest(step, schema.model_fields)}".strip()
            break
        path.append(step)
        annotation = schema.model_fields[step].annotation
        members = (annotation, *typing.get_args(annotation))
        schema = next((one for one in members if isinstance(one, type) and issubclass(one, BaseModel)), schema)
    if problem["type"] == "literal_error":
        reason = nearest(
            problem["input"], problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        )
    else:
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".") + "."
    value = "" if isinstance(problem["input"], dict) else f" {_brief.repr(problem['input'])}"
    return f"Bad value{value} for '{'.'.join(path)}': {reason}"


def complete_metrics(settings: dict[str, Any]) -> None:
    """Add the validation metric, and its K, to those that are reported."""
    name, _, k = settings["valid_metric"].partition("@")
    if not (k.isdecimal() and 0 < int(k) <= 10_000):
        raise InputError(f"Bad value '{settings['valid_metric']}' for 'valid_metric': write it as Recall@20.")
    settings["valid_metric"] = f"{name}@{int(k)}"
    settings["topk"] = sorted({*settings["topk"], int(k)})
    if name.lower() not in map(str.lower, settings["metrics"]):
        settings["metrics"].append(name)
