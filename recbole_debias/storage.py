"""Files that appear whole or not at all, and hold no pickle."""

import json
import os
import secrets
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import safetensors.torch
import torch
from torch import Tensor

from recbole_debias.errors import InputError


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is written. A durable one also survives a power cut."""
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
        mode = scratch.stat().st_mode
        yield scratch
        scratch.chmod(mode)  # safetensors makes its files private, whatever the umask says.
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    except (OSError, safetensors.SafetensorError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(f"Cannot write {path}: {reason}.") from None
    finally:
        if scratch.exists():
            scratch.unlink()


def new_folder(parent: str, name: str) -> Path:
    """A path that no other run takes, even in the same second."""
    return Path(parent, f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")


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
        raise InputError(f"{path} is damaged: {error}") from None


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


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Any, durable: bool = True) -> None:
    plain, text = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, json.dumps(notes)
    with atomic(path, durable) as scratch:
        safetensors.torch.save_file(plain, scratch, {"notes": text, "crc32": _checksum(plain, text)})


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    with reading(path), safetensors.safe_open(path, "pt") as file:
        tensors, metadata = {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata()  # noqa: SIM118
        if metadata["crc32"] != _checksum(tensors, metadata["notes"]):
            raise ValueError("its checksum is wrong")
        return tensors, json.loads(metadata["notes"])
