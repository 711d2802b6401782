"""Delimited text as people save it."""

import csv
import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from recbole_debias.data.reading.quotes import check_quotes
from recbole_debias.data.reading.table import HEAD_ROWS, TITLE_LINES, Layout, Table
from recbole_debias.errors import InputError

_SEPARATORS = ("\t", "::", ",", ";", "|", " ")
_UNIT = "\x1f"


def open_delimited(path: Path, where: str, layout: Layout) -> Table:
    text = _Text(path, where, layout, *_find_header(path, where, layout))
    return Table(where, text.header, text.read, text.read_head)


def _cells(line: str, separator: str, quoted: bool) -> list[str]:
    return next(csv.reader([line], delimiter=separator)) if quoted and len(separator) == 1 else line.split(separator)


def _find_header(path: Path, where: str, layout: Layout) -> tuple[int, str, Sequence[str]]:
    """The number of lines before the data, the separator and the column names."""
    with io.TextIOWrapper(pa.input_stream(path), encoding=layout.encoding) as text:
        head = text.read(2**20).lstrip("\ufeff")  # Line ends of every kind arrive as \n.
    if "\0" in head:
        raise UnicodeError("it holds zero bytes")
    lines = [(number, line) for number, line in enumerate(head.split("\n", TITLE_LINES)[:TITLE_LINES]) if line.strip()]
    if not lines:
        raise InputError(f"{where} is empty.")
    separators = [layout.separator.replace("\\t", "\t")] if layout.separator else _SEPARATORS
    candidates = []
    for (number, line), separator in itertools.product(lines, separators):
        cells = _cells(line, separator, layout.quoted)
        # A title may mention users and items too, but the lines below a header have as many cells as it has.
        widths = [len(_cells(other, separator, layout.quoted)) for below, other in lines[-3:] if below >= number]
        fits = widths.count(len(cells)) if len(cells) > 1 else 0
        candidates.append((layout.missing_from(cells, where), -fits, number, separator, cells))
    missing, _, number, separator, cells = min(candidates, key=lambda candidate: candidate[:2])
    if missing and (layout.names or separator == "::"):
        names = layout.names or layout.double_colon_names[: len(cells)]
        if len(names) != len(cells):
            raise InputError(f"{where} has {len(cells)} columns, but --columns names {len(names)}.")
        return number, separator, names
    return number + 1, separator, cells


@dataclass
class _Text:
    path: Path
    where: str
    layout: Layout
    skipped: int
    separator: str
    header: Sequence[str]

    @property
    def is_quoted(self) -> bool:
        return self.layout.quoted and len(self.separator) == 1

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        table = self._parse(places, only_head=False)
        # In the last row an open quote has no other row to swallow, only the end of the line.
        ends_open = len(table) and any(cells[-1].as_py().endswith(("\r", "\n")) for cells in table.columns)
        self._check_quotes(None if ends_open else len(table))
        return [table[str(place)] for place in places]

    def read_head(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        table = self._parse(places, only_head=True)
        return [table[str(place)][:HEAD_ROWS] for place in places]

    def _check_quotes(self, rows: int | None) -> None:
        if self.is_quoted:
            check_quotes(
                self.path, self.where, self.layout.encoding, self.separator, self.skipped, len(self.header), rows
            )

    def _parse(self, places: Sequence[int], only_head: bool) -> pa.Table:
        names, used = [str(place) for place in range(len(self.header))], [str(place) for place in sorted(set(places))]
        stream: Path | pa.BufferReader = self.path
        separator = self.separator
        if len(separator) > 1:  # Arrow splits on one character only.
            with pa.input_stream(self.path) as raw:
                stream = pa.BufferReader(raw.read().replace(separator.encode(), _UNIT.encode()))
            separator = _UNIT
        broken: list[str] = []

        def on_wrong_length(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(f' \t"{separator}'):
                return "skip"
            broken.append(f"the row {row.text[:80]!r} has {row.actual_columns} cells")
            return "error"

        options = (
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=self.skipped, column_names=names, encoding=self.layout.encoding
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=self.is_quoted and '"',
                newlines_in_values=True,
                invalid_row_handler=on_wrong_length,
            ),
            pyarrow.csv.ConvertOptions(include_columns=used, column_types=dict.fromkeys(used, pa.string())),
        )
        try:
            if not only_head:
                return pyarrow.csv.read_csv(stream, *options)
            with pyarrow.csv.open_csv(stream, *options) as batches:
                return pa.Table.from_batches(itertools.islice(batches, 1), batches.schema)
        except pa.ArrowInvalid as error:
            if "Empty CSV" in str(error) or "skip initial" in str(error):
                if self.layout.may_be_empty:
                    return pa.schema(dict.fromkeys(used, pa.string())).empty_table()
                raise InputError(f"{self.where} has a header but no rows.") from None
            self._check_quotes(None)
            if broken:
                raise InputError(
                    f"{self.where} has {len(self.header)} columns, but {broken[0]}. Is the file cut short?"
                ) from None
            raise
