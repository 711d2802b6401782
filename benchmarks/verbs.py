"""Times every verb from start to finish, through the command and through Python.

FOLDER holds the already split files on which T is measured. Each DATA is a path, the name of a data set, or a number of
rows to generate. A Python call is timed in a program that has imported the package already.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from jobs import Job
from stopwatch import Stopwatch

VERBS = ("run", "recommend", "similar", "report", "audit", "rerank", "compare", "tune")
_CANDIDATES = 50  # The length of the lists that `audit` and `rerank` are given.


class Task(NamedTuple):
    """A verb's arguments, which the command and the function both take."""

    first: str | None  # The positional one.
    options: dict[str, Any]
    suffix: str = ""  # Of its output.


class Verbs:
    """The verbs on one data set. Those that need a run or lists share the first that were made."""

    def __init__(self, watch: Stopwatch, data: str, gpu: bool) -> None:
        self.watch, self.data, self.gpu = watch, data, gpu
        self.outputs: dict[str, str] = {}

    def output_of(self, verb: str) -> str:
        if verb not in self.outputs:
            self.through_command(verb)
        return self.outputs[verb]

    def task(self, verb: str) -> Task:
        training = {"dataset": self.data, "use_gpu": self.gpu}
        match verb:
            case "run":
                return Task(None, training)
            case "compare":
                return Task(None, training | {"models": "Vanilla,PopNeg", "epochs": 1})
            case "tune":
                return Task(None, training | {"model": "PopNeg", "epochs": 1, "trials": 2})
            case "recommend":
                return Task(self.output_of("run"), {"top": _CANDIDATES}, ".parquet")
            case "similar":
                return Task(self.output_of("run"), {}, ".parquet")
            case "report":
                return Task(self.output_of("run"), {})
            case "audit":
                return Task(self.output_of("recommend"), {"dataset": self.data, "top": 20})
            case "rerank":
                return Task(self.output_of("recommend"), {"dataset": self.data, "top_share": 0.1}, ".parquet")
        raise ValueError(verb)

    def through_command(self, verb: str) -> Job:
        first, options, suffix = self.task(verb)
        output = self.watch.new_name() + suffix
        flags = [f"--{name}={value}" for name, value in options.items()]
        job = self.watch.command(verb, *([first] if first else []), *flags, f"--output={output}")
        self.outputs.setdefault(verb, output)
        return job

    def through_python(self, verb: str) -> Job:
        first, options, suffix = self.task(verb)
        keywords = options | {"output": self.watch.new_name() + suffix}
        return self.watch.call(f"rd.{verb}(*{[first] if first else []!r}, **{keywords!r})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("data", nargs="+", metavar="DATA")
    parser.add_argument("--verbs", nargs="+", choices=VERBS, default=VERBS)
    parser.add_argument("--through", nargs="+", choices=["command", "python"], default=["command", "python"])
    parser.add_argument("--gpu", action="store_true", help="train on CUDA; T stays on the CPU")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        watch = Stopwatch(args.folder, Path(scratch))
        for name in args.data:
            verbs = Verbs(watch, watch.dataset(name), args.gpu)
            interfaces = {"command": verbs.through_command, "python": verbs.through_python}
            for verb in args.verbs:
                for interface in args.through:
                    watch.show_job(f"{verb}, {Path(name).name}, {interface}", interfaces[interface](verb))
