"""Timed jobs. Each runs in a process of its own, so start-up and peak memory are real."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple


class Job(NamedTuple):
    seconds: float
    gigabytes: float  # Of the largest process.
    started_training: float
    output: str


class Jobs:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.count = scratch, 0

    def new_name(self) -> str:
        self.count += 1
        return f"output{self.count}"

    def python(self, *words: str) -> Job:
        started, training, line = time.perf_counter(), float("nan"), ""
        with tempfile.TemporaryFile("w+") as output:
            command = [sys.executable, "-W", "ignore", *words]
            process = subprocess.Popen(command, cwd=self.scratch, stdout=output, stderr=subprocess.PIPE, text=True)
            for line in process.stderr or []:
                if line.startswith("Training "):
                    training = time.perf_counter() - started
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit(f"{' '.join(words)} failed: {line}")
            output.seek(0)
            return Job(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, training, output.read())

    def command(self, *words: str) -> Job:
        return self.python("-m", "recbole_debias", *words)

    def call(self, code: str) -> Job:
        """The time of one Python call, in a program that has imported the package already."""
        timed = f"import time, recbole_debias as rd; rd.register(); t = time.perf_counter(); {code}"
        job = self.python("-c", f"{timed}; print(time.perf_counter() - t)")
        return job._replace(seconds=float(job.output.split()[-1]))

    def run(self, *words: str) -> tuple[Job, dict[str, Any]]:
        name = self.new_name()
        job = self.command("run", *words, f"--output={name}")
        return job, json.loads((self.scratch / name / "result.json").read_text()) | {"output": name}
