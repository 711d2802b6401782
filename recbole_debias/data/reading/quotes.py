"""A quote mark at the start of a cell swallows every row up to the next one, and no CSV reader minds."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from recbole_debias.data.reading.unpacking import chunks
from recbole_debias.errors import InputError


def check_quotes(
    path: Path, where: str, encoding: str, separator: str, skipped: int, width: int, rows: int | None
) -> None:
    """Refuse a file in which that happened. If the `rows` that were read are one a line, it did not."""
    if not any(b'"' in chunk for chunk in chunks(path)):
        return
    if rows is not None and _count_lines(path) == skipped + rows:
        return
    with io.TextIOWrapper(pa.input_stream(path), encoding=encoding, errors="replace") as text:
        number = skipped + 1
        for lines in _lines_of_each_row(itertools.islice(text, skipped, None), separator):
            if _is_open(lines, separator, width):
                raise InputError(
                    f"Line {number:,} of {where}, {lines[0].strip()[:80]!r}, opens a quote that it does not close, "
                    "which would swallow the rows below it. If quote marks are ordinary text in your files, give "
                    '--quoted=false. Otherwise put that cell in quotes and double those within it: """Like this".'
                )
            number += len(lines)


def _count_lines(path: Path) -> int:
    count, chunk = 0, b""
    for chunk in chunks(path):
        count += chunk.count(b"\n")
    return count + (not chunk.endswith(b"\n"))


def _lines_of_each_row(text: Iterator[str], separator: str) -> Iterator[list[str]]:
    for_parsing, as_typed = itertools.tee(text)
    reader, done = csv.reader(for_parsing, delimiter=separator), 0
    try:
        for _ in reader:
            yield list(itertools.islice(as_typed, reader.line_num - done))
            done = reader.line_num
    except csv.Error:  # A cell of over 128 kB, which is how an open quote ends in a large file.
        yield list(itertools.islice(as_typed, reader.line_num - done))


def _is_open(lines: list[str], separator: str, width: int) -> bool:
    if len(lines) == 1:
        return any(cell.endswith("\n") for cell in next(csv.reader(lines, delimiter=separator)))
    try:
        next(csv.reader(lines, delimiter=separator, strict=True))
    except csv.Error:
        return True
    # A later 12" may close it by chance. Lines of prose, unlike rows, have a space after a comma.
    rows = [line.split(separator) for line in lines if line.strip()]
    return len(rows) > 1 and all(len(cells) >= width and not any(cell[:1] == " " for cell in cells) for cells in rows)
