"""JSON lines: one object a line."""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from recbole_debias.data.reading.table import Layout, Table, from_records
from recbole_debias.errors import InputError

# Numbers stay text, so that ids are as typed, and a field may be a number in one line and text in the next.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def open_json_lines(path: Path, where: str, layout: Layout) -> Table:
    with io.TextIOWrapper(pa.input_stream(path), encoding=layout.encoding) as lines:
        return Table.of(where, from_records(_records(lines, where), where))


def _records(lines: Iterable[str], where: str) -> Iterator[dict[str, str]]:
    for number, line in enumerate(lines, 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            record = _DECODER.decode(line)
        except json.JSONDecodeError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"Line {number:,} of {where}, {line[:60]!r}, is not a whole JSON object. JSON is supported only as "
                "JSON lines, with one object a line, and not as one array or document."
            )
        yield {key: str(value) for key, value in record.items() if isinstance(value, str | bool)}
