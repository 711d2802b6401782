"""Excel workbooks."""

import itertools
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from recbole_debias.data.reading.table import TITLE_LINES, Layout, Table, from_records
from recbole_debias.data.reading.unpacking import check_zip
from recbole_debias.errors import InputError

logger = logging.getLogger(__name__)


def open_workbook(path: Path, where: str, layout: Layout) -> Table:
    """The sheets that have the required columns, one below the other."""
    import openpyxl

    check_zip(path)
    with (
        warnings.catch_warnings(action="ignore"),  # They are about styles.
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        sheets = {sheet.title: _header_and_rows(sheet, where, layout) for sheet in book.worksheets}
        fitting = [name for name, (header, _) in sheets.items() if not layout.missing_from(header, where)]
        chosen = fitting or list(sheets)[:1]
        header = sheets[chosen[0]][0]
        if any(sheets[name][0] != header for name in chosen):
            raise InputError(f"The sheets {chosen} of {where} hold different tables. Save the one to use by itself.")
        if len(sheets) > 1:
            logger.info("Of the %d sheets of %s, reading %s.", len(sheets), where, ", ".join(chosen))
        keys = [str(place) for place in range(len(header))]
        rows = itertools.chain.from_iterable(sheets[name][1] for name in chosen)
        table = from_records((dict(itertools.zip_longest(keys, row[: len(keys)])) for row in rows), where)
    return Table.of(where, pa.table(table.columns, names=header))


def _header_and_rows(sheet: Any, where: str, layout: Layout) -> tuple[list[str], Iterator[list[str]]]:
    sheet.reset_dimensions()  # Some programs state a wrong size, and the rows outside it would be lost.
    filled = (row for row in sheet.iter_rows(values_only=True) if row.count(None) < len(row))
    rows = ([_as_text(cell) for cell in row] for row in filled)
    top = list(itertools.islice(rows, TITLE_LINES)) or [[]]
    header = min(top, key=lambda row: layout.missing_from(row, where))
    if layout.names and layout.missing_from(header, where):
        return list(layout.names), itertools.chain(top, rows)
    return header, itertools.chain(top[top.index(header) + 1 :], rows)


def _as_text(cell: object) -> str:
    """Excel has one kind of number, so an id of 7 may arrive as 7.0."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else str(cell)
