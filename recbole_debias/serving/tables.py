"""Between the user's own ids and the run's numbers: looking ids up, and putting them back into tables."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa


class Texts:
    """Numbered texts, such as ids or titles. Each form of them is made once, when it is first needed."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts

    def numbers_of(self, ids: Iterable[str]) -> np.ndarray:
        """0, which is padding, for an id that is not among the texts."""
        number_of = self._numbers.get
        return np.array([number_of(one, 0) for one in ids], np.int64)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.texts)}

    @cached_property
    def for_pandas(self) -> np.ndarray:
        return np.array(self.texts, object)

    @cached_property
    def for_arrow(self) -> pa.Array:
        return pa.array(self.texts, pa.string())


class TextColumn(NamedTuple):
    """A column whose cells are given by their numbers among the texts."""

    texts: Texts
    numbers: np.ndarray


Columns = dict[str, np.ndarray | TextColumn]  # A block of a table. NaN is a cell with no value.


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
