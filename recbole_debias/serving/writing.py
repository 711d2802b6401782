"""Tables written a block at a time, as CSV or Parquet."""

import csv
import functools
import io
import itertools
import json
import logging
import re
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from recbole_debias.errors import InputError
from recbole_debias.kernels.runtime import threads
from recbole_debias.outputs import head
from recbole_debias.storage import atomic

logger = logging.getLogger(__name__)

_LINES_A_JOB = 2**14
_STARTS_A_FORMULA = r"^\s*[=+\-@]"
_HARMLESS = r"^([+\-@][\pL\pN_.]*|[+\-][\d.]+([eE][+\-]?\d+|%))$"  # A signed number or one word: nothing to calculate.


def _is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def as_spreadsheet_text(table: pa.Table) -> tuple[pa.Table, int]:
    """An apostrophe before each cell that a spreadsheet would run, and the number of such cells."""
    changed = 0
    for number, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if _is_text(cells) and pc.any(starts := pc.match_substring_regex(cells, _STARTS_A_FORMULA)).as_py():
            runs = pc.and_not(starts, pc.match_substring_regex(cells, _HARMLESS))
            changed += pc.sum(runs).as_py()
            table = table.set_column(number, name, pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells))
    return table, changed


def write_delimited(file: BinaryIO, tables: Iterable[pa.Table], separator: str) -> None:
    """Quotes only a block that needs them, so that plain ids can be read by plain tools."""
    for number, table in enumerate(tables):
        if not number:
            header = io.StringIO()
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(table.column_names)
            file.write(header.getvalue().encode())
        texts = (pc.unique(cells) for cells in table.columns if _is_text(cells))
        quotes = any(pc.any(pc.match_substring_regex(cells, f'["\r\n{separator}]')).as_py() for cells in texts)
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style="needed" if quotes else "none"
        )
        with ThreadPoolExecutor(threads()) as pool:  # Arrow turns numbers into text on one thread.
            for text in pool.map(functools.partial(_as_text, options), table.to_batches(_LINES_A_JOB)):
                file.write(text)


def _as_text(options: pyarrow.csv.WriteOptions, lines: pa.RecordBatch) -> pa.Buffer:
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(lines, text, options)
    return text.getvalue()


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"Cannot tell the format of {path}: end its name with .csv, .tsv or .parquet.")


def write_table(path: Path | None, tables: Iterable[pa.Table]) -> None:
    """By the file's ending; CSV on standard output without a path."""
    if path:
        check_table_name(path)
    changed: list[int] = []

    def safe(table: pa.Table) -> pa.Table:
        table, count = as_spreadsheet_text(table)
        changed.append(count)
        return table

    if path is None:
        write_delimited(sys.stdout.buffer, map(safe, tables), ",")
    elif path.suffix.lower() == ".parquet":
        first = next(tables := iter(tables))
        with atomic(path) as scratch, pyarrow.parquet.ParquetWriter(scratch, first.schema) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
    else:
        with atomic(path) as scratch, scratch.open("wb") as file:
            write_delimited(file, map(safe, tables), "," if path.suffix.lower() == ".csv" else "\t")
    if any(changed):
        logger.warning(
            "%s cell(s) that a spreadsheet would run as a formula were made text with a leading apostrophe. "
            "Parquet keeps them exact.",
            f"{sum(changed):,}",
        )


def _column_names(path: Path) -> list[str]:
    if path.suffix.lower() == ".parquet":
        return list(pyarrow.parquet.read_schema(path).names)
    return re.split("[,\t]", head(path).partition("\n")[0])


def are_columns_of_lists(names: Iterable[object]) -> bool:
    """Whether a table begins as those of `recommend` and `rerank` do."""
    return list(names)[:4] == ["user_id", "rank", "item_id", "score"]


def is_lists_file(path: Path) -> bool:
    return are_columns_of_lists(_column_names(path))


def is_similar_items_file(path: Path) -> bool:
    return _column_names(path) == ["item_id", "rank", "similar_item_id", "score"]


def is_vectors_file(path: Path) -> bool:
    schema = pyarrow.parquet.read_schema(path)
    return "vector" in schema.names and b"format_version" in (schema.metadata or {})


def is_metrics_file(path: Path) -> bool:
    """A JSON object whose keys are all like `recall@20`."""
    metrics = json.loads(path.read_bytes()) if head(path).startswith("{") else {}
    return bool(metrics) and all(re.fullmatch(r"\w+@\d+", key) for key in metrics)
