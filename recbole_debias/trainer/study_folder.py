"""The folder of a search or a comparison: its plan, what is done so far, and the run folders that it made."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recbole_debias.errors import InputError
from recbole_debias.storage import locked, read_versioned, write_json

FORMAT_VERSION = 1


class StudyFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.file = self.path / "study.json"
        self.state: dict[str, Any] = {}

    def read(self) -> dict[str, Any]:
        return read_versioned(self.file, FORMAT_VERSION, ["kind", "plan", "entries"])

    @contextmanager
    def open(self, kind: str, plan: dict[str, Any], resume: bool) -> Iterator[list[dict[str, Any]]]:
        """Yields the entries, one for each run or trial that has ended. `save` keeps them."""
        plan = json.loads(json.dumps(plan))
        with locked(self.path):
            if (self.path / "run.json").exists():
                raise InputError(f"{self.path} holds a run. Choose another --output.")
            self.state = {"kind": kind, "plan": plan, "entries": []}
            if self.file.exists() and (stored := self.read())["entries"]:
                if not resume:
                    raise InputError(f"{self.path} holds a {stored['kind']}. Add --resume, or choose another --output.")
                for key in (key for key in plan if plan[key] != stored["plan"].get(key)):
                    raise InputError(f"Cannot resume {self.path}: its {key} differs from this command's.")
                self.state = stored
            self.save()
            yield self.state["entries"]

    def save(self) -> None:
        write_json(self.file, {"format_version": FORMAT_VERSION, **self.state})
