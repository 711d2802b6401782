"""Compressed input, with a limit: a few megabytes could otherwise turn into more than all memory."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from recbole_debias.errors import InputError

_MOST_GROWTH = 200  # Real tables grow 3 to 30 times.
_ALWAYS_ALLOWED = 2**26
_CHUNK = 2**22
COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")  # The endings that Arrow unpacks as it reads.


def check_growth(path: Path, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_GROWTH * path.stat().st_size):
        raise InputError(
            f"{path.name} unpacks to over {_MOST_GROWTH} times its size, which is the limit for a compressed file. "
            "If it is sound, unpack it yourself."
        )


def chunks(path: Path) -> Iterator[bytes]:
    with pa.input_stream(path) as stream:
        while chunk := stream.read(_CHUNK):
            yield chunk


def check_compressed_text(path: Path) -> None:
    """A gzip file does not state its true size, so it is counted, and only as far as the limit."""
    if path.suffix in COMPRESSED:
        unpacked = 0
        for chunk in chunks(path):
            unpacked += len(chunk)
            check_growth(path, unpacked)


def check_zip(path: Path) -> None:
    """`zipfile` never unpacks more of a member than its stated size."""
    with zipfile.ZipFile(path) as archive:
        check_growth(path, sum(member.file_size for member in archive.infolist()))


@contextmanager
def unzipped(path: Path) -> Iterator[Path]:
    """A temporary folder with the content of a zip file."""
    with tempfile.TemporaryDirectory(prefix="recbole-debias-") as folder:
        try:
            check_zip(path)
            with zipfile.ZipFile(path) as archive:
                archive.extractall(folder)  # It keeps every member inside the folder, and makes no links.
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"Cannot unpack {path}; it may be damaged or cut short: {error}.") from None
        yield Path(folder)
