"""Between the user's own ids and the run's numbers: looking ids up, and putting them back into tables."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_debias.data.reading.matching import bare_number, other_spelling, places_by_bare_number

_LINES_A_BLOCK = 2**18


class Texts:
    """Numbered texts, such as ids or titles. Each form of them is made once, when it is first needed."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts

    @cached_property
    def for_pandas(self) -> np.ndarray:
        return np.array(self.texts, object)

    @cached_property
    def for_arrow(self) -> pa.Array:
        return pa.array(self.texts, pa.string())


class KnownIds(Texts):
    """The ids of a run's users or items, padding first."""

    def numbers_of(self, ids: Iterable[str]) -> np.ndarray:
        """0, which is padding, for an unknown id. One that is not known as typed may be in its other spelling."""
        number_of = self._numbers.get
        return np.array([number_of(one) or number_of(self._respelled(one), 0) for one in ids], np.int64)

    def _respelled(self, one: str) -> str:
        return other_spelling(one)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.texts)}


class KnownItemIds(KnownIds):
    """These also match without their leading zeros. Users do not, since a stranger would get another's list."""

    def _respelled(self, one: str) -> str:
        place = self._by_bare_number.get(bare_number(one) or "")
        return self.texts[place] if place else other_spelling(one)

    @cached_property
    def _by_bare_number(self) -> dict[str, int]:
        return places_by_bare_number(self.texts)


class TextColumn(NamedTuple):
    """A column whose cells are given by their numbers among the texts."""

    texts: Texts
    numbers: np.ndarray


Columns = dict[str, np.ndarray | TextColumn]  # A block of a table. NaN is a cell with no value.


def blocks_of_lists(count: int, top: int) -> list[range]:
    """The places of `count` lists of `top` lines each, in blocks of a bounded size."""
    step = max(1, _LINES_A_BLOCK // top)
    return [range(start, min(start + step, count)) for start in range(0, count, step)]


def as_arrow(columns: Columns) -> pa.Table:
    def cells(column: np.ndarray | TextColumn) -> pa.Array:
        if isinstance(column, TextColumn):
            return column.texts.for_arrow.take(column.numbers)
        return pa.array(column, from_pandas=True)

    return pa.table({name: cells(column) for name, column in columns.items()})


def as_frame(blocks: Iterable[Columns]) -> pd.DataFrame:
    """The blocks as one table. Going by way of Arrow would take longer than ranking for one user does."""

    def cells(column: np.ndarray | TextColumn) -> np.ndarray:
        return column.texts.for_pandas[column.numbers] if isinstance(column, TextColumn) else column

    blocks = list(blocks)
    whole = {name: np.concatenate([cells(block[name]) for block in blocks]) for name in blocks[0]}
    return pd.DataFrame(whole, copy=False)
