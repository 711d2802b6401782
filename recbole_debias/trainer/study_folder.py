"""The folder of a search or a comparison: its plan, what is done so far, and the run folders that it made."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recbole_debias.errors import InputError
from recbole_debias.outputs import Recogniser, check_replaceable, expanded, recognises, unrecognisable
from recbole_debias.storage import is_lock_file, locked, read_versioned, write_json
from recbole_debias.trainer.run_folder import RunFolder, is_run_file, is_study_file

FORMAT_VERSION = 1


class StudyFolder:
    """Keeps the plan and the ended jobs in `study.json`, so that a stopped study can resume."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = expanded(path).absolute()
        self.file = self.path / "study.json"
        self.state: dict[str, Any] = {}

    def read(self) -> dict[str, Any]:
        """The stored `kind`, `plan` and `entries`."""
        return read_versioned(self.file, FORMAT_VERSION, ["kind", "plan", "entries"])

    def exists(self) -> bool:
        """Whether a study has begun here."""
        return recognises(is_study_file, self.file)

    def check_free(self, runs: Sequence[str], others: Mapping[Path, Recogniser], resume: bool, overwrite: bool) -> None:
        """Refuse at once if a study here would lose something. It will write the run folders `runs`, and `others`."""
        self._stored(resume)
        outputs = {self.file: is_study_file, self.path / ".lock": is_lock_file, **others}
        is_begun = self.exists()
        for name in runs:
            own = RunFolder(self.path / name).outputs()
            # A run that is there before the study is the user's own.
            outputs |= own if is_begun else dict.fromkeys(own, unrecognisable)
        check_replaceable(outputs, overwrite)

    def _stored(self, resume: bool) -> dict[str, Any] | None:
        """The state to continue from, if any job has ended."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; --output names a folder.")
        if recognises(is_run_file, self.path / "run.json"):
            raise InputError(f"{self.path} holds a run. Choose another --output.")
        if resume and not self.file.exists():
            raise InputError(f"{self.path} holds nothing to resume. Check --output, or leave out --resume to begin.")
        if not (resume or self.exists()):
            return None
        stored = self.read()
        if stored["entries"] and not resume:
            raise InputError(f"{self.path} holds a {stored['kind']}. Add --resume, or choose another --output.")
        return stored if stored["entries"] else None

    @contextmanager
    def open(self, kind: str, plan: dict[str, Any], resume: bool) -> Iterator[list[dict[str, Any]]]:
        """Yields the entries, one for each run or trial that has ended. `save` keeps them."""
        plan = json.loads(json.dumps(plan))
        with locked(self.path):
            self.state = {"kind": kind, "plan": plan, "entries": []}
            if stored := self._stored(resume):
                changed = [key for key in plan if plan[key] != stored["plan"].get(key)]
                if changed:
                    raise InputError(f"Cannot resume {self.path}: its {changed[0]} differs from this command's.")
                self.state = stored
            self.save()
            yield self.state["entries"]

    def save(self) -> None:
        """Write the plan and the entries so far."""
        write_json(self.file, {"format_version": FORMAT_VERSION, **self.state})
