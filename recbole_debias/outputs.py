"""The one rule for what a command may replace.

Before any work, a command calls `check_replaceable` with each file that it will write. A file that exists must be an
earlier output of the same kind, unless the user gave `--overwrite`. The module that writes a kind of file also has the
function that recognises it.
"""

import json
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from recbole_debias.errors import InputError

Recogniser = Callable[[Path], bool]  # Is this file an earlier output of the kind that is about to be written?

_HEAD_BYTES = 16_384


def expanded(path: str | os.PathLike[str]) -> Path:
    """The path with `~` as the home folder. A shell leaves the `~` of `--output=~/x.csv` to the program."""
    return Path(os.path.expanduser(path))


def check_replaceable(outputs: Mapping[Path, Recogniser], overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Refuse unless every output can be written without loss. Those `inputs` that are paths are never outputs."""
    read = [expanded(one) for one in inputs if isinstance(one, str | os.PathLike)]
    for path, recogniser in outputs.items():
        _check_writable(path)
        if overwrite or not path.exists() or path.stat().st_size == 0:
            continue
        if any(one.exists() and path.samefile(one) for one in read):
            problem = "is an input of this command"
        elif not recognises(recogniser, path):
            problem = "exists, and this command cannot tell that it is an earlier output of its own"
        else:
            continue
        raise InputError(f"{path} {problem}. Choose another output, or add --overwrite to replace it.")


def _check_writable(path: Path) -> None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"Cannot write {path}: it exists and is not a plain file.")
    except FileNotFoundError:
        pass
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {folder} is read-only.")


def recognises(recogniser: Recogniser, path: Path) -> bool:
    """A file that is missing, or cannot be read as the kind in question, is not of that kind."""
    try:
        return recogniser(path)
    except OSError, ValueError, RecursionError:
        return False


def unrecognisable(path: Path) -> bool:
    """For outputs that look just like the user's own files."""
    return False


def head(path: Path) -> str:
    """The start of a file as text, with plain line ends."""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_HEAD_BYTES)


def json_with(*keys: str) -> Recogniser:
    """Recognises a JSON object that has at least these keys."""

    def has_keys(path: Path) -> bool:
        return head(path).startswith("{") and json.loads(path.read_bytes()).keys() >= set(keys)

    return has_keys
