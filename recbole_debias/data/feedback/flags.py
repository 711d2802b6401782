"""Flags for messages, written so that they can be pasted into a shell."""

import math
import re
import shlex
from collections.abc import Mapping

import yaml

from recbole_debias.errors import InputError
from recbole_debias.settings.schema import DataSettings


def flag(setting: str, value: object) -> str:
    if isinstance(value, str):
        return f"--{setting}={shlex.quote(value)}"
    text = yaml.safe_dump(value, default_flow_style=True, width=math.inf, allow_unicode=True, sort_keys=False)
    if not re.search(r"""''|["\\]""", text):  # Double quotes need no escaping within the shell's single ones.
        text = text.replace("'", '"')
    return f"--{setting}={shlex.quote(text.strip())}"


def ignoring(names: list[str], settings: DataSettings) -> str:
    return flag("ignore_columns", [*(settings.ignore_columns or []), *names])


def number(value: float) -> int | float:
    return int(value) if float(value).is_integer() else float(f"{value:.6g}")


def ambiguous(problem: str, readings: Mapping[str, str]) -> InputError:
    """The refusal to guess. `readings` maps each flag to what it means."""
    lines = [f"  {option}  {meaning}" for option, meaning in readings.items()]
    return InputError("\n".join([f"{problem} Choose a reading:", *lines]))
