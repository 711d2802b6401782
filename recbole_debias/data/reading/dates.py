"""Finding the time among columns whose names do not give it away."""

import re
from collections.abc import Mapping

import pyarrow as pa

from recbole_debias.data.reading import values
from recbole_debias.data.reading.names import words

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?i)(?:[a-z]{3,9},? )?"  # A weekday.
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{{4}}|\d\d)|"
    rf"\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:[ T,]+\d\d?:\d\d.*)?"
)
# Seconds or less since 1970, a date written as 20240331, or Excel's days since 1900.
_NUMBER_FOR_A_DATE = r"(?:1\d{9}(?:\d{3}){0,3}|(?:19|20)\d\d[01]\d[0-3]\d|(?:3[6-9]|4\d)\d{3})(?:\.\d+)?"
_SAYS_TIME = re.compile(r"time|date|epoch|\b(ts|dt|dat|day|at|on|when|created)\b")
# These date a user or an item, and not what the one did with the other.
_OF_SOMETHING_ELSE = re.compile(
    r"birth|\bdob\b|releas|publi|launch|sign ?up|regist|join|since|expir|upload|premiere|version|\b(id|code|sku)\b|"
    r"return|refund|cancel"
)


def date_columns(heads: Mapping[str, pa.ChunkedArray]) -> list[str]:
    """The columns whose first rows are dates."""
    return [
        name for name, head in heads.items() if not _OF_SOMETHING_ELSE.search(words(name)) and _is_dates(name, head)
    ]


def _is_dates(name: str, head: pa.ChunkedArray) -> bool:
    if pa.types.is_timestamp(head.type) or pa.types.is_date(head.type):
        return True
    cells = values.distinct_text(head)[0].dropna()
    is_date = cells.str.fullmatch(_DATE)
    if _SAYS_TIME.search(words(name)):
        is_date |= cells.str.fullmatch(_NUMBER_FOR_A_DATE)
    return len(cells) > 0 and is_date.mean() > 0.9
