"""Finding one file's ids among another's. Each may have passed through a tool that rewrites numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# In each, the first group is what is left of the id.
_ESCAPED = re.compile(r"^'(\s*[=+\-@])")  # Our CSV files put an apostrophe before an id that a spreadsheet would run.
_WHOLE_NUMBER = re.compile(r"^0*([0-9]+)(?:\.0+)?$")


class Matches(NamedTuple):
    """Where some ids are among the known ones."""

    numbers: np.ndarray  # For each id, its place counted from 1, or 0 if it is not there.
    respelled: int  # How many were found only in another spelling.


def match_ids(ids: pd.Index, known: pd.Index) -> Matches:
    """Ids match as typed. Failing that, `17850` is `17850.0` and `7` is `007`, where nothing speaks against it."""
    places = known.get_indexer(ids)
    found = places >= 0
    if found.all() or known.empty:
        return Matches(places.astype(np.int32) + 1, 0)
    _fill_in(places, _replaced(ids, _ESCAPED), known)
    bare = _bare(ids)
    # A file that has `007` right has kept its zeros, so its `7` is another id.
    if bare[found].equals(ids[found]):
        _fill_in(places, bare, _bare(known))
    return Matches(places.astype(np.int32) + 1, int(np.count_nonzero(places >= 0) - found.sum()))


def other_spelling(one: str) -> str:
    """The id without our apostrophe, or else with or without the `.0` of a float. Its leading zeros stay."""
    if _WHOLE_NUMBER.match(one):
        return one.partition(".")[0] if "." in one else f"{one}.0"
    return one[1:] if _ESCAPED.match(one) else one


def bare_number(one: str) -> str | None:
    """`7` for `007` and for `7.0`; `None` for an id that is no whole number."""
    found = _WHOLE_NUMBER.match(one)
    return found[1] if found else None


def places_by_bare_number(known: Sequence[str]) -> dict[str, int]:
    """For looking ids up one at a time. A number that two of the ids share is left out."""
    numbers = [bare_number(one) for one in known]
    uses = Counter(numbers)
    return {number: place for place, number in enumerate(numbers) if number and uses[number] == 1}


def _bare(ids: pd.Index) -> pd.Index:
    return _replaced(ids, _WHOLE_NUMBER)


def _replaced(ids: pd.Index, pattern: re.Pattern[str]) -> pd.Index:
    """The ids with each match of the pattern cut down to its first group."""
    return pd.Index(pc.replace_substring_regex(pa.array(ids, pa.string()), pattern.pattern, r"\1").to_pandas())


def _fill_in(places: np.ndarray, spellings: pd.Index, known_spellings: pd.Index) -> None:
    """Give the unmatched ids the places of their other spellings. No two ids ever get one place."""
    is_free = ~known_spellings.duplicated(keep=False)
    is_free[places[places >= 0]] = False
    is_open = (places < 0) & ~spellings.duplicated(keep=False)
    free_places = np.append(np.flatnonzero(is_free), -1)  # Pandas gives -1, the last place, for no match.
    places[is_open] = free_places[known_spellings[is_free].get_indexer(spellings[is_open])]
