"""What `--dataset` points at."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from recbole_debias.errors import InputError
from recbole_debias.settings.files import RECBOLE

PARQUET = (".parquet", ".pq")
# `shop.train.inter` as in RecBole, `train.txt` as in LightGCN, and `train_coo_record.npz` as in DICE.
_PART_FILE = re.compile(
    r"(?:.+\.(?=\w+\.inter$))?(train_skew(?=_coo)|train|valid|validation|val|test)"
    r"(?:_coo_record\.npz|\.(?:inter|parquet|(?:txt|csv|tsv|jsonl)(?:\.gz)?))"
)


@dataclass(frozen=True)
class Source:
    name: str
    path: Path  # The user's own table, a zip of parts, or a folder that may have to be downloaded.
    kind: Literal["own", "whole", "parts"]


def locate(dataset: str, data_path: str, named_parts: bool) -> Source:
    given = Path(dataset).expanduser()
    folder = Path(data_path).expanduser() / dataset
    if not folder.is_dir():
        if given.is_file():
            is_split = given.suffix.lower() == ".zip" and (named_parts or _is_split(_members(given)))
            return Source(given.name.partition(".")[0] or "data", given, "parts" if is_split else "own")
        has_parts = (named_parts and given.is_dir()) or _is_split(_listing(given))
        if has_parts or any(given.glob("*.inter")) or _has_parquet_parts(given):
            folder = given
        elif given.name == dataset and (bundled := RECBOLE / "dataset_example" / dataset).is_dir():
            folder = bundled
    name = folder.absolute().name
    if named_parts:
        return Source(name, folder, "parts")
    if (folder / f"{name}.inter").is_file():
        return Source(name, folder, "whole")
    if _is_split(_listing(folder)):
        return Source(name, folder, "parts")
    if _has_parquet_parts(folder):
        return Source(name.partition(".")[0] or "data", folder, "own")
    return Source(name, folder, "whole")


def _listing(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("*"))


def _is_hidden(name: str) -> bool:
    return any(step.startswith((".", "__MACOSX", "_SUCCESS")) for step in PurePosixPath(name).parts)


def files_in(folder: Path) -> list[str]:
    """The files of an unpacked zip, without those that the operating system or Spark left in it."""
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    return sorted(name for name in names if not _is_hidden(name))


def _members(archive: Path) -> list[str]:
    try:
        with zipfile.ZipFile(archive) as files:
            return [name for name in files.namelist() if not _is_hidden(name)]
    except OSError, zipfile.BadZipFile:  # Reading it says what is wrong, and a stored run opens without it.
        return []


def _has_parquet_parts(folder: Path) -> bool:
    return any(name.endswith(PARQUET) for name in _listing(folder)) or any(
        _has_parquet_parts(partition) for partition in folder.glob("*=*/")
    )


def _by_part(names: Sequence[str]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for name in names:
        if match := _PART_FILE.fullmatch(PurePosixPath(name).name):
            files.setdefault("valid" if match[1].startswith("val") else match[1], []).append(name)
    return files


def _is_split(names: Sequence[str]) -> bool:
    files = _by_part(names)
    return "train" in files and ("test" in files or files["train"][0].endswith(".train.inter"))


def part_files(source: Source, folder: Path, given: Sequence[str] | None) -> dict[str, Path]:
    """The files of `train`, DICE's `train_skew`, `valid` and `test`, in that order, as far as there are any.

    `folder` is the source's own, or the one into which its zip was unpacked. `given` is `benchmark_filename`.
    """
    names = _listing(folder) if folder == source.path else files_in(folder)
    names = [name for name in names if name.startswith(f"{source.name}.") and name.endswith(".inter")] or names
    files = _by_part(names)
    if given:
        parts = ["train", "valid", "test"] if len(given) == 3 else ["train", "test"]
        files = {
            part: [name for name in names if re.search(rf"(^|[./]){re.escape(word)}\.(inter|txt|csv|tsv)$", name)]
            for part, word in zip(parts, given, strict=True)
        }
    for part in dict.fromkeys([*files, "train", "test"]):
        if not (found := files.get(part)):
            word = given[list(files).index(part)] if given else part
            raise InputError(
                f"There is no file for the {part} part in {source.path}, such as {source.name}.{word}.inter."
            )
        if len(found) > 1:
            raise InputError(f"{source.path} has several files for the {part} part: {found}. Keep one set of parts.")
    return {part: folder / files[part][0] for part in ("train", "train_skew", "valid", "test") if part in files}
