"""Ids, numbers, dates and marks from the cells of a column."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from recbole_debias.errors import InputError
from recbole_debias.settings.schema import parse_intervals

_NO_VALUE = ["", "na", "n/a", "nan", "null", "none", "-"]
_MARKS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def ids(column: pa.ChunkedArray, name: str) -> pd.Categorical:
    """Ids as text, exactly as typed; an empty cell is missing."""
    if pa.types.is_floating(column.type):  # pandas turns whole numbers into floats when one is missing.
        if (pc.max(pc.abs(column)).as_py() or 0) >= 2 ** (53 if column.type == pa.float64() else 24):
            raise InputError(f"The {name} ids are floats too large to be exact. Load that column as text.")
        try:
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:
            raise InputError(f"The {name} ids are fractions. Load that column as text.") from None
    try:
        values = column.cast(pa.string()).dictionary_encode().to_pandas().array
    except pa.ArrowException:
        raise InputError(f"The {name} column holds {column.type}, which cannot be an id.") from None
    values = values.remove_categories(values.categories[values.categories.str.strip() == ""])
    if values.categories.str.startswith(" ").all():  # A space after each separator is no part of the ids.
        values = values.rename_categories(values.categories.str[1:])
    return values


def distinct_text(column: pa.ChunkedArray) -> tuple[pd.Series, np.ndarray]:
    """The distinct cells, trimmed and with no-value markers missing, and each row's place among them."""
    encoded = pc.fill_null(column.cast(pa.string()), "").dictionary_encode().combine_chunks()
    cells = pc.utf8_trim_whitespace(encoded.dictionary).to_pandas()
    return cells.mask(cells.str.lower().isin(_NO_VALUE)), encoded.indices.to_numpy()


def as_floats(column: pa.ChunkedArray) -> np.ndarray | None:
    try:
        return column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowException:
        return None


def parse_numbers(cells: pd.Series) -> pd.Series:
    cells = cells.str.replace("\u2212", "-")  # The typesetter's minus.
    cells = cells.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)  # Accountants' (2) and 2-.
    # A comma before exactly three digits may group thousands, so only other commas are taken for decimal ones.
    return pd.to_numeric(cells.str.replace(r"^([-+]?\d*),(\d{1,2}|\d{4,})$", r"\1.\2", regex=True), errors="coerce")


def numbers(column: pa.ChunkedArray, name: str) -> np.ndarray:
    """Floats, NaN where a cell has no value."""
    if (floats := as_floats(column)) is not None:
        return floats
    cells, places = distinct_text(column)
    parsed = parse_numbers(cells)
    if len(wrong := cells[parsed.isna() & cells.notna()]):
        raise InputError(f"The {name} column holds {wrong.iloc[0]!r}, which is not a plain number.")
    return parsed.to_numpy(float)[places]


def times(column: pa.ChunkedArray, time_format: str | None) -> np.ndarray:
    """Numbers as they are and dates as seconds since 1970; NaN where a cell has no value."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _seconds(pd.to_datetime(column.to_pandas(), utc=True))
    if not time_format:
        if (floats := as_floats(column)) is not None:
            return floats
        for zone in (None, "UTC"):  # Clean ISO dates, many times faster than pandas.
            try:
                return column.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy() / 1e6
            except pa.ArrowException:
                continue
    cells, places = distinct_text(column)
    if not time_format and (parsed := parse_numbers(cells)).count() == cells.count():
        return parsed.to_numpy(float)[places]
    return _parse_dates(cells, time_format)[places]


def _seconds(dates: pd.Series) -> np.ndarray:
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def _parse_dates(cells: pd.Series, time_format: str | None) -> np.ndarray:
    def parse(form: str) -> np.ndarray:
        try:
            return _seconds(pd.to_datetime(cells, format=form, utc=True, errors="coerce"))
        except ValueError as error:
            raise InputError(f"Bad value {form!r} for 'time_format': {error}.") from None

    def reads_all(seconds: np.ndarray) -> bool:
        return np.count_nonzero(~np.isnan(seconds)) == cells.count()

    readings = {time_format or "ISO8601": parse(time_format or "ISO8601")}
    if reads_all(seconds := next(iter(readings.values()))):
        return seconds
    samples = cells.dropna().iloc[:20]
    if not time_format:
        with warnings.catch_warnings(action="ignore"):
            guesses = {guess_datetime_format(cell, day_first) for cell in samples for day_first in (False, True)}
        readings |= {form: parse(form) for form in sorted(filter(None, guesses)) if not form.startswith("%Y-%d")}
    complete = {form: seconds for form, seconds in readings.items() if reads_all(seconds)}
    if not complete:
        closest = min(readings.values(), key=lambda seconds: np.isnan(seconds).sum())
        wrong = cells[np.isnan(closest) & cells.notna()].iloc[0]
        raise InputError(f"Cannot read the time {wrong!r}. Give --time_format, or --TIME_FIELD=~ to ignore time.")
    first, *others = complete.values()
    if any(not np.array_equal(first, other, equal_nan=True) for other in others):
        options = " or ".join(f"--time_format='{form}'" for form in complete)
        raise InputError(f"Dates such as {samples.iloc[0]!r} can be read in two ways. Give {options}.")
    return first


def marks(column: pa.ChunkedArray, name: str) -> np.ndarray:
    cells, places = distinct_text(column)
    parsed = cells.str.lower().map(_MARKS)
    if parsed.isna().any():
        raise InputError(f"The {name} column holds {cells[parsed.isna()].iloc[0]!r}; it takes True/False or 1/0.")
    return parsed.to_numpy(bool)[places]


def within(numbers: np.ndarray, intervals: str) -> np.ndarray:
    inside = np.zeros(len(numbers), bool)
    for opening, low, high, closing in parse_intervals(intervals):
        above = numbers >= low if opening == "[" else numbers > low
        inside |= above & (numbers <= high if closing == "]" else numbers < high)
    return inside


def is_plain(kind: pa.DataType) -> bool:
    """Whether a column of this type holds single numbers, marks, dates or texts."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    checks = (pa.types.is_primitive, pa.types.is_decimal, pa.types.is_string, pa.types.is_large_string)
    return any(check(kind) for check in checks) and not pa.types.is_interval(kind)
