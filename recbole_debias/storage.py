"""Files that appear whole or not at all, and hold no pickle."""

import json
import os
import secrets
import stat
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import safetensors.torch
import torch
from torch import Tensor

from recbole_debias.allocation import is_out_of_memory
from recbole_debias.errors import InputError
from recbole_debias.outputs import head

SCRATCH_FILES = ".*.????????.partial"  # What `atomic` leaves behind when its process is killed.


class Damaged(InputError):
    """A stored file does not hold what was written to it."""


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is written. A durable one also survives a power cut.

    A file that is replaced keeps its mode and, where allowed, its owner. A symbolic link stays, and its target changes.
    """
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
        before = (target if target.exists() else scratch).stat()
        scratch.chmod(stat.S_IRUSR | stat.S_IWUSR)  # The file that it replaces may be private.
        yield scratch
        with scratch.open("rb+") as file:
            if os.name == "posix":
                with suppress(OSError):
                    os.fchown(file.fileno(), -1, before.st_gid)  # Any member of the group may do this much.
                    os.fchown(file.fileno(), before.st_uid, -1)
            scratch.chmod(stat.S_IMODE(before.st_mode))
            if durable:
                os.fsync(file.fileno())
        scratch.replace(target)
        if durable:
            _sync_folder(target.parent)
    except (OSError, safetensors.SafetensorError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(f"Cannot write {path}: {reason}.") from None
    finally:
        if scratch.exists():
            scratch.unlink()


def _sync_folder(folder: Path) -> None:
    """A rename is on disk only once its folder is. Windows and some network file systems cannot sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def new_folder(parent: str, name: str) -> Path:
    """A path that no other run takes, even in the same second."""
    return Path(parent, f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")


def is_lock_file(path: Path) -> bool:
    """A lock file is empty or, on a file system without locks, begins with the number of a process."""
    return head(path).partition("\n")[0].isdecimal()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, however it dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {folder}.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path.parent} is damaged: {path.name} is missing.") from None
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        if isinstance(error, OSError):
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
        raise Damaged(f"{path} is damaged: {error}") from None


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1) + "\n", "utf-8")


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def read_versioned(path: Path, newest: int, keys: Sequence[str]) -> dict[str, Any]:
    content = read_json(path)
    with reading(path):
        if content["format_version"] > newest:
            raise InputError(
                f"{path.parent} has format version {content['format_version']}, newer than the {newest} "
                "that this release reads. Upgrade recbole-debias."
            )
        return dict(content) | {key: content[key] for key in keys}


def _checksum(tensors: Mapping[str, Tensor], notes: str) -> str:
    checksum = zlib.crc32(notes.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return str(checksum)


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], notes: Any, durable: bool = True, owner: str | None = None
) -> None:
    """`owner` says what the tensors belong to, for `read_owner`."""
    plain, text = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, json.dumps(notes)
    metadata = {"notes": text, "crc32": _checksum(plain, text)}
    if owner:
        metadata["owner"] = owner
    with atomic(path, durable) as scratch:
        safetensors.torch.save_file(plain, scratch, metadata)


def _metadata(path: Path) -> dict[str, str]:
    with reading(path), safetensors.safe_open(path, "pt") as file:
        return file.metadata() or {}


def read_owner(path: Path) -> str | None:
    return _metadata(path).get("owner")


def is_tensor_file(path: Path) -> bool:
    """Whether `write_tensors` wrote it."""
    return _metadata(path).keys() >= {"notes", "crc32"}


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    with reading(path), safetensors.safe_open(path, "pt") as file:
        tensors, metadata = {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata()  # noqa: SIM118
        if metadata["crc32"] != _checksum(tensors, metadata["notes"]):
            raise ValueError("its checksum is wrong")
        return tensors, json.loads(metadata["notes"])
