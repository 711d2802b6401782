"""Ratings: their scale, and values that stand for no rating."""

import numpy as np
import pandas as pd

from recbole_debias.data.feedback.flags import ambiguous, flag, number
from recbole_debias.data.feedback.rules import Verdict
from recbole_debias.data.reading.names import names_rating
from recbole_debias.settings.schema import DataSettings

SCALES = (1, 5, 10, 20, 100)
_NINES = (99, 999, 9999)
_RARE = 0.02


def is_judged_by_scale(settings: DataSettings) -> bool:
    """Not if a threshold is given, or if `val_interval` has judged the ratings already."""
    return settings.threshold == "auto" and not any(
        names_rating(settings, name) for name in settings.val_interval or {}
    )


def verdicts(ratings: np.ndarray, least: float, below: Verdict = Verdict.DISLIKE) -> np.ndarray:
    choices = [np.int8(Verdict.LIKE), np.int8(below)]
    return np.select([ratings >= least, ratings < least], choices, np.int8(Verdict.SILENT))


def with_scale_applied(events: pd.DataFrame, known: np.ndarray) -> tuple[np.ndarray, float]:
    """The events' verdicts with their ratings counted in, and the least like. The `known` ratings set the scale."""
    least = _scale(np.nanmax(known)) * 4 / 5
    return np.maximum(events["verdict"].to_numpy(), verdicts(events["rating"].to_numpy(), least)), least


def _scale(highest: float) -> float:
    """The smallest usual scale that holds a rating."""
    if highest > SCALES[-1]:
        raise ambiguous(
            f"The rating column goes up to {highest:g}, which fits no usual scale.",
            {
                "--threshold='{rating: 4}'": "or another number, sets the least like",
                "--RATING_FIELD=~": "leaves them unread, as suits counts or weights",
            },
        )
    return next(top for top in SCALES if highest <= top)


def without_placeholders(
    name: str, ratings: np.ndarray, settings: DataSettings, may_ask: bool
) -> tuple[np.ndarray, list[float]]:
    """The ratings with NaN for each value that stands for none, and those values."""
    placeholders = settings.unrated_values
    if placeholders is None:
        counts = pd.Series(ratings).value_counts().sort_index()
        scale = counts.index.to_numpy()
        is_lone_minus = len(scale) > 2 and scale[0] in (-1, *np.negative(_NINES)) and scale[1] >= 0 and scale[-1] >= 4
        placeholders = [scale[0]] if is_lone_minus else []
        if may_ask:
            _refuse_outliers(name, counts.drop(placeholders), placeholders, settings)
    return np.where(np.isin(ratings, placeholders), np.nan, ratings) if placeholders else ratings, placeholders


def _refuse_outliers(name: str, counts: pd.Series, placeholders: list[float], settings: DataSettings) -> None:
    """A value far above all others would set the scale, and be the only like."""
    scale = counts.index.to_numpy()
    if len(scale) < 2 or not np.isfinite(scale).all():
        return
    cut = np.diff(scale).argmax() + 1
    usual, high = scale[:cut], scale[cut:]
    top = next((top for top in SCALES if usual[-1] <= top), np.inf)
    is_apart = high[0] > max(top, 5) and high[0] - usual[-1] > max(1, np.ptp(usual) / 2)
    is_lone = len(usual) > 1 and (len(high) == 1 or counts.iloc[cut:].sum() < _RARE * counts.sum())
    if not (is_apart and (np.isin(high, _NINES).all() or (is_lone and is_judged_by_scale(settings)))):
        return
    values = [number(value) for value in high[:10]]
    raise ambiguous(
        f"The column '{name}' holds ratings from {usual[0]:g} to {usual[-1]:g}, and {counts.iloc[cut:].sum():,} rows "
        f"of {', '.join(map(str, values))}, far above them.",
        {
            flag("unrated_values", [*map(number, placeholders), *values]): "takes that to mean 'not rated'",
            flag("unrated_values", [*map(number, placeholders)]): "takes it for a real rating",
        },
    )
