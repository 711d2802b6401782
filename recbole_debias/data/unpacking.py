"""The limit on compressed input, which a few megabytes could otherwise turn into more than all memory."""

from pathlib import Path

import pyarrow as pa

from recbole_debias.errors import InputError

_MOST_GROWTH = 200  # Real tables grow 3 to 30 times.
_ALWAYS_ALLOWED = 2**26
_CHUNK = 2**22


def check_growth(path: Path, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_GROWTH * path.stat().st_size):
        raise InputError(
            f"{path.name} unpacks to over {_MOST_GROWTH} times its size, which is the limit for a compressed file. "
            "If it is sound, unpack it yourself."
        )


def check_compressed_text(path: Path) -> None:
    """A gzip file does not state its true size, so it is counted, and only as far as the limit."""
    with pa.input_stream(path) as stream:
        unpacked = 0
        while isinstance(stream, pa.CompressedInputStream) and (chunk := stream.read(_CHUNK)):
            unpacked += len(chunk)
            check_growth(path, unpacked)
