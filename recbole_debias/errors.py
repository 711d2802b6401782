"""The one error that blames the input, and helpers that word it."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad data or settings. The command prints the message without a traceback."""


def nearest(word: object, options: Iterable[object]) -> str:
    """The end of a message that points from a wrong word to the closest right one."""
    by_lower_case = {str(option).lower(): str(option) for option in options}
    close = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f"Did you mean '{by_lower_case[close[0]]}'?" if close else ""
    if len(by_lower_case) <= 24:
        hint += f" Choose from: {', '.join(by_lower_case.values())}."
    return hint.strip()


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse a job that needs more bytes than this process can still take, before it starts."""
    from recbole_debias.machine import free_memory

    free = free_memory()
    if size > free:
        raise InputError(f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {advice}")
