"""What `--dataset` points at."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from recbole_debias.config.files import RECBOLE


@dataclass(frozen=True)
class Source:
    name: str
    path: Path  # The user's own file, or a folder of atomic files that may have to be downloaded.
    kind: Literal["own", "whole", "parts"]

    def part(self, name: str) -> Path:
        return self.path / f"{self.name}.{name}.inter"


def locate(dataset: str, data_path: str, named_parts: bool) -> Source:
    given = Path(dataset).expanduser()
    folder = Path(data_path).expanduser() / dataset
    if not folder.is_dir():
        if given.is_file():
            return Source(given.name.partition(".")[0] or "data", given, "own")
        if any(given.glob("*.inter")):
            folder = given
        elif given.name == dataset and (bundled := RECBOLE / "dataset_example" / dataset).is_dir():
            folder = bundled
    name = folder.absolute().name
    is_split = (folder / f"{name}.train.inter").is_file() and not (folder / f"{name}.inter").is_file()
    return Source(name, folder, "parts" if named_parts or is_split else "whole")
