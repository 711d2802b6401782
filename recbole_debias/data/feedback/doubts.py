"""Columns that may say whether the user liked an item, but in no one natural way."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from recbole_debias.data.feedback.flags import ambiguous, flag, ignoring, number
from recbole_debias.data.feedback.ratings import SCALES
from recbole_debias.data.feedback.rules import YES_AND_NO, Role, role_of
from recbole_debias.data.feedback.standing import codes
from recbole_debias.data.reading.names import plain
from recbole_debias.settings.schema import DataSettings

_HIGHEST_STARS = 10
_HIGHEST_QUANTITY = 10_000


def may_be_feedback(name: str, numbers: np.ndarray) -> bool:
    """By its name, or by holding numbers that fit a scale of ratings, or that look like quantities with returns."""
    if role_of(name) in (Role.ENGAGEMENT, Role.GRADE, Role.LABEL, Role.OPINION) or plain(name) == "duration":
        return True
    given = numbers[~np.isnan(numbers)]
    if role_of(name) is not None or not len(given):
        return False
    fits_scale = np.abs(given).max() <= _HIGHEST_STARS or (given.min() >= 0 and 80 <= given.max() <= 100)
    return bool(fits_scale or _has_some_negatives(given))


def may_be_quantity(name: str, head: np.ndarray) -> bool:
    """Returns are rare, so the first rows need not show one."""
    return role_of(name) is None and bool(((head % 1 == 0) & (np.abs(head) < _HIGHEST_QUANTITY)).all())


def _has_some_negatives(numbers: np.ndarray) -> bool:
    """As returns among purchases do."""
    return bool(0 < (numbers < 0).sum() < (numbers > 0).sum() and (numbers % 1 == 0).all())


def refuse_doubtful(events: pd.DataFrame, columns: Mapping[str, np.ndarray], settings: DataSettings) -> None:
    """`columns` are the numeric ones that nothing else explains."""
    doubtful = [name for name, numbers in columns.items() if _is_doubtful(name, numbers, events, settings)]
    if not doubtful:
        return
    readings = {}
    for name in doubtful[:5]:
        numbers = columns[name][np.isfinite(columns[name])]
        if np.isin(numbers, (-1, 0, 1)).all():
            readings[flag("LABEL_FIELD", name)] = "takes its yes or 1 for a like"
            continue
        if role_of(name) is not Role.ENGAGEMENT and numbers.max() <= SCALES[-1]:
            readings[flag("RATING_FIELD", name)] = "takes it for a rating, with likes from 4 of 5, 8 of 10 and so on"
        above_least = numbers[numbers > numbers.min()]
        least = number(np.quantile(above_least, 0.5, method="lower"))
        if _has_some_negatives(numbers):
            least = number(numbers[numbers > 0].min())
        readings[flag("threshold", {name: least})] = (
            f"or another number from {numbers.min():g} to {numbers.max():g}, sets the least value of a like"
        )
    readings[ignoring(doubtful, settings)] = "counts a row whatever it holds there"
    names = " and ".join(f"'{name}'" for name in doubtful)
    subject = f"The columns {names}" if len(doubtful) > 1 else f"The column {names}"
    raise ambiguous(f"{subject} may say whether the user liked the item.", readings)


def _is_doubtful(name: str, numbers: np.ndarray, events: pd.DataFrame, settings: DataSettings) -> bool:
    given = np.isfinite(numbers)
    if not given.any() or np.ptp(numbers[given]) == 0 or not may_be_feedback(name, numbers):
        return False
    role = role_of(name)
    if role is not Role.ENGAGEMENT and not settings.RATING_FIELD:
        return False
    if role is not None and role not in YES_AND_NO:
        return True
    return not describes_user_or_item(events[given], numbers[given])


def describes_user_or_item(events: pd.DataFrame, numbers: np.ndarray) -> bool:
    """A value that is the same in all rows of each item, or of each user, is no feedback."""
    return any(_is_fixed_by(codes(events, side), numbers) for side in ("user", "item"))


def _is_fixed_by(ids: np.ndarray, numbers: np.ndarray) -> bool:
    of_id = np.empty(ids.max() + 1)
    of_id[ids] = numbers
    return bool(np.bincount(ids).max() > 1 and (of_id[ids] == numbers).all())
