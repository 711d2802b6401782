"""Which reader a file gets, by the ending of its name."""

import csv
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from recbole_debias.data.reading.benchmarks import open_adjacency, open_matrix
from recbole_debias.data.reading.delimited import open_delimited
from recbole_debias.data.reading.json_lines import open_json_lines
from recbole_debias.data.reading.table import HEAD_ROWS, Layout, Table
from recbole_debias.data.reading.unpacking import COMPRESSED, check_compressed_text, unzipped
from recbole_debias.data.reading.workbook import open_workbook
from recbole_debias.errors import InputError, require_memory
from recbole_debias.settings.source import PARQUET, files_in

_BYTES_A_ROW = 64  # The least that reading and splitting take.
_SUPPORTED = "CSV or other delimited text, JSON lines, Parquet or xlsx"
_UNSUPPORTED = {
    "an old or binary Excel workbook": (".xls", ".xlsb"),
    "a spreadsheet of another program": (".ods", ".numbers"),
    "a pickle, which could run code": (".pkl", ".pickle", ".joblib", ".pt", ".pth"),
    "an Arrow, Avro or ORC file": (".arrow", ".feather", ".avro", ".orc"),
    "a database": (".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".accdb", ".sql"),
    "a file of arrays": (".npy", ".h5", ".hdf5", ".mat", ".mtx"),
    "a file of a statistics program": (".rds", ".rdata", ".sav", ".dta", ".sas7bdat"),
    "an archive other than zip": (".tar", ".tgz", ".7z", ".rar", ".xz"),
    "a document": (".xml", ".html", ".htm", ".pdf", ".doc", ".docx", ".yaml", ".yml"),
}
_DAMAGE = (OSError, EOFError, KeyError, pa.ArrowException, csv.Error, zipfile.BadZipFile, zlib.error, ParseError)


@contextmanager
def open_table(source: Path | pd.DataFrame, layout: Layout, where: str | None = None) -> Iterator[Table]:
    """Within this block, whatever a reader finds wrong with the file is an `InputError`."""
    where = where or ("the DataFrame" if isinstance(source, pd.DataFrame) else str(source))
    try:
        with ExitStack() as stack:
            if isinstance(source, pd.DataFrame):
                yield _open_frame(source, where)
                return
            path = source.expanduser()
            path.stat()
            if path.suffix.lower() == ".zip":
                path = _only_table(stack.enter_context(unzipped(path)), where)
            yield _open_file(path, where, layout)
    except FileNotFoundError:
        raise InputError(f"There is no file {where}.") from None
    except MemoryError:  # Arrow's is one of its own errors too, and says nothing against the file.
        raise
    except _DAMAGE as error:
        advice = " Name its encoding, such as --encoding=cp1252." if "UTF8" in str(error) else ""
        raise InputError(f"Cannot read {where}; it may be damaged or cut short: {error}.{advice}") from None
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{where} is not {layout.encoding} text ({error}). If it is text, save it as UTF-8 or name its encoding, "
            f"such as --encoding=cp1252 or utf-16. If not, its format is not supported: save it as {_SUPPORTED}."
        ) from None


def _open_file(path: Path, where: str, layout: Layout) -> Table:
    ending = (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix.lower()
    for kind, endings in _UNSUPPORTED.items():
        if ending in endings:
            raise InputError(f"{where} is {kind}. The format {ending} is not supported: save it as {_SUPPORTED}.")
    if path.is_dir() or ending in PARQUET:
        return _open_parquet(path, where)
    if ending in (".xlsx", ".xlsm"):
        return open_workbook(path, where, layout)
    if ending == ".npz":
        return open_matrix(path, where, layout)
    check_compressed_text(path)
    if ending in (".jsonl", ".ndjson", ".json"):
        return open_json_lines(path, where, layout)
    return (open_adjacency if layout.adjacency else open_delimited)(path, where, layout)


def _only_table(folder: Path, where: str) -> Path:
    """Of RecBole's atomic files, that is the `.inter` one."""
    names = [name for name in files_in(folder) if not Path(name).name.lower().startswith(("readme", "licen"))]
    names = [name for name in names if name.endswith(".inter")] or names
    if len(names) == 1:
        return folder / names[0]
    if names and all(Path(name).name.startswith("part-") and name.endswith(PARQUET) for name in names):
        return folder
    raise InputError(f"{where} must hold one table, and it holds {names[:10]}. Unpack it, and name the file to use.")


def _open_parquet(path: Path, where: str) -> Table:
    """One file, or a folder of parts. A subfolder such as `event=view` gives its rows that column."""
    parts = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    # The first part alone may lack a column, or hold only blanks in it.
    schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    parts = pyarrow.dataset.dataset(path, schema, format="parquet", partitioning="hive")
    count = parts.count_rows()
    require_memory(count * _BYTES_A_ROW, f"Reading the {count:,} rows of {where}", "Give a part of them.")

    def names(places: Sequence[int]) -> list[str]:
        return [schema.names[place] for place in places]

    return Table(
        where,
        schema.names,
        lambda places: parts.to_table(columns=names(places)).columns,
        lambda places: parts.head(HEAD_ROWS, columns=names(places)).columns,
    )


def _open_frame(frame: pd.DataFrame, where: str) -> Table:
    def read(rows: pd.DataFrame, places: Sequence[int]) -> list[pa.ChunkedArray]:
        return [_from_pandas(rows.iloc[:, place]) for place in places]

    header = [str(name) for name in frame.columns]
    return Table(where, header, lambda places: read(frame, places), lambda places: read(frame[:HEAD_ROWS], places))


def _from_pandas(column: pd.Series) -> pa.ChunkedArray:
    # A column of objects may mix numbers and text.
    is_mixed = column.dtype == object or column.dtype.kind == "c"
    return pa.chunked_array([pa.array(column.astype("string") if is_mixed else column)])
