"""Finding named columns in a table as people save it: delimited text, Parquet or a DataFrame."""

import csv
import io
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from recbole_debias.data.unpacking import check_compressed_text
from recbole_debias.errors import InputError, require_memory

_SEPARATORS = ("\t", "::", ",", ";", "|", " ")
_UNIT = "\x1f"
_BYTES_A_ROW = 64  # The least that reading and splitting take.
_TITLE_LINES = 100  # How far down the header may be.


class Column(NamedTuple):
    names: Sequence[str]  # Best first.
    setting: str | None = None  # The setting that names it; only a required column has one.


@dataclass(frozen=True)
class Layout:
    encoding: str = "utf-8"
    separator: str | None = None
    names: Sequence[str] | None = None  # For a file with no header.
    double_colon_names: Sequence[str] = ()  # MovieLens files have no header, but a fixed order.


def plain(name: object) -> str:
    """A column name without RecBole's type, letter case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", re.sub(r":(token|float)(_seq)?$", "", str(name).strip().lower()))


def read_columns(
    source: Path | pd.DataFrame, wanted: Mapping[str, Column], layout: Layout
) -> dict[str, pa.ChunkedArray]:
    """The columns that were found, by role. Those of a text file are text, exactly as typed."""
    where = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    try:
        if isinstance(source, pd.DataFrame):
            places = _require(list(source.columns), wanted, where)
            return {role: _from_pandas(source.iloc[:, place]) for role, place in places.items()}
        source = source.expanduser()
        if source.suffix.lower() in (".parquet", ".pq"):
            count = pyarrow.parquet.read_metadata(source).num_rows
            require_memory(count * _BYTES_A_ROW, f"Reading the {count:,} rows of {where}", "Give a part of them.")
            names = pyarrow.parquet.read_schema(source).names
            places = _require(names, wanted, where)
            table = pyarrow.parquet.read_table(source, columns=sorted({names[place] for place in places.values()}))
            return {role: table[names[place]] for role, place in places.items()}
        check_compressed_text(source)
        return _read_text(source, wanted, layout)
    except FileNotFoundError:
        raise InputError(f"There is no file {where}.") from None
    except (UnicodeError, LookupError) as error:
        advice = "If it is text, save it as UTF-8 or name its encoding, such as --encoding=cp1252 or utf-16"
        raise InputError(f"{where} is not {layout.encoding} text ({error}). {advice}.") from None
    except MemoryError:  # Arrow's is one of its own errors too, and says nothing against the file.
        raise
    except (OSError, pa.ArrowException, csv.Error) as error:
        advice = " Name its encoding, such as --encoding=cp1252." if "UTF8" in str(error) else ""
        raise InputError(f"Cannot read {where}; it may be damaged or cut short: {error}.{advice}") from None


def _from_pandas(column: pd.Series) -> pa.ChunkedArray:
    # A column of objects may mix numbers and text.
    return pa.chunked_array([pa.array(column.astype("string") if column.dtype == object else column)])


def _match(header: Sequence[object], wanted: Mapping[str, Column], where: str) -> dict[str, int]:
    plain_header = [plain(name) for name in header]
    places = {}
    for role, column in wanted.items():
        if name := next((name for name in map(plain, column.names) if name in plain_header), None):
            if plain_header.count(name) > 1:
                raise InputError(f"{where} has two columns named '{header[plain_header.index(name)]}'. Rename one.")
            places[role] = plain_header.index(name)
    return places


def _require(header: Sequence[object], wanted: Mapping[str, Column], where: str) -> dict[str, int]:
    places = _match(header, wanted, where)
    for role, column in wanted.items():
        if column.setting and role not in places:
            shown = [str(name)[:40] for name in header[:20]]
            raise InputError(
                f"Found no column '{column.names[0]}' in {where}, whose header reads {shown}. "
                f"Name it with --{column.setting}, or give a file without a header --columns=user_id,item_id."
            )
    return places


def _cells(line: str, separator: str) -> list[str]:
    return line.rstrip("\r\n").split(separator) if len(separator) > 1 else next(csv.reader([line], delimiter=separator))


def _find_header(path: Path, wanted: Mapping[str, Column], layout: Layout) -> tuple[int, str, Sequence[str]]:
    """The number of lines before the data, the separator and the column names."""
    with io.TextIOWrapper(pa.input_stream(path), encoding=layout.encoding) as text:
        head = text.read(2**20).lstrip("\ufeff")  # Line ends of every kind arrive as \n.
    if "\0" in head:
        raise UnicodeError("it holds zero bytes")
    lines = [
        (number, line) for number, line in enumerate(head.split("\n", _TITLE_LINES)[:_TITLE_LINES]) if line.strip()
    ]
    if not lines:
        raise InputError(f"{path} is empty.")
    separators = [layout.separator.replace("\\t", "\t")] if layout.separator else _SEPARATORS
    required = {role for role, column in wanted.items() if column.setting}
    best = (0, 0, 0, separators[0], [""])
    for (number, line), separator in itertools.product(lines, separators):
        cells = _cells(line, separator)
        found = len(required & _match(cells, wanted, str(path)).keys())
        # A title may mention users and items too, but the lines below a header have as many cells as it has.
        fits = sum(len(_cells(other, separator)) == len(cells) > 1 for below, other in lines[-3:] if below >= number)
        if (found, fits) > best[:2]:
            best = (found, fits, number, separator, cells)
    found, _, number, separator, cells = best
    if found < len(required) and (layout.names or separator == "::"):
        names = layout.names or layout.double_colon_names[: len(cells)]
        if len(names) != len(cells):
            raise InputError(f"{path} has {len(cells)} columns, but --columns names {len(names)}.")
        return number, separator, names
    return number + 1, separator, cells


def _read_text(path: Path, wanted: Mapping[str, Column], layout: Layout) -> dict[str, pa.ChunkedArray]:
    skipped, separator, header = _find_header(path, wanted, layout)
    places = _require(header, wanted, str(path))
    names = [str(place) for place in range(len(header))]
    used = sorted({names[place] for place in places.values()})
    stream: Path | pa.BufferReader = path
    if len(separator) > 1:  # Arrow splits on one character only.
        with pa.input_stream(path) as raw:
            stream = pa.BufferReader(raw.read().replace(separator.encode(), _UNIT.encode()))
        separator = _UNIT
    broken: list[str] = []

    def on_wrong_length(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' \t"{separator}'):
            return "skip"
        broken.append(f"the row {row.text[:80]!r} has {row.actual_columns} cells")
        return "error"

    quote = separator != _UNIT and '"'
    try:
        table = pyarrow.csv.read_csv(
            stream,
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=skipped, column_names=names, encoding=layout.encoding),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=quote, newlines_in_values=True, invalid_row_handler=on_wrong_length
            ),
            pyarrow.csv.ConvertOptions(include_columns=used, column_types=dict.fromkeys(used, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if broken:
            raise InputError(f"{path} has {len(header)} columns, but {broken[0]}. Is the file cut short?") from None
        if "Empty CSV" in str(error) or "skip initial" in str(error):
            raise InputError(f"{path} has a header but no rows.") from None
        raise
    # A quote that is never closed swallows the rows below it without any error.
    for role, place in places.items():
        cells = table[names[place]]
        if role != "title" and len(cells) and re.search(r"[\r\n]", last := cells[-1].as_py()):
            raise InputError(f"{path} has a quote that is not closed, at {last[:40]!r}. Is the file cut short?")
    return {role: table[names[place]] for role, place in places.items()}
