"""What each trick is worth: CPU seconds of a default job with it and without it, in alternating processes.

DATA is a data set, or a number of rows to generate. Each figure is a median over the repeats.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from generated import write_clicks
from jobs import Jobs

JOB = """
import json, os, sys, time
time.perf_counter = time.process_time  # The run then reports CPU time, which other jobs disturb less.
os.environ["GOMP_SPINCOUNT"] = "10000"
{change}
import recbole_debias
recbole_debias.register()
start_up = time.process_time()
seconds = recbole_debias.run(saved=False, **json.loads(sys.argv[1]))["seconds"]
print(json.dumps([start_up, seconds["epochs"][-1], seconds["validations"][-1], seconds["total"]]))
"""
FIGURES = ["start-up", "epoch", "validation", "run"]
# The line that turns each trick off.
WITHOUT = {
    "kernels": "os.environ['RECBOLE_DEBIAS_PLAIN_TORCH'] = '1'",
    "onednn": "from recbole_debias.kernels import products; products._ONEDNN_LINEAR = None",
    "gap": "from recbole_debias.kernels import memory; memory._can_open_gap = lambda: False",
    "stand-in": "import sklearn.metrics",
    "spinning": "del os.environ['GOMP_SPINCOUNT']",
}


def measure(jobs: Jobs, changes: dict[str, str], settings: dict[str, object], repeats: int) -> None:
    """Print the figures of the job as it is, and after each change."""
    variants = {"with all": ""} | {f"without {name}": change for name, change in changes.items()}
    found: dict[str, list[list[float]]] = {name: [] for name in variants}
    for _ in range(repeats):
        for name, change in variants.items():
            found[name].append(json.loads(jobs.python("-c", JOB.format(change=change), json.dumps(settings)).output))
    for name, runs in found.items():
        medians = [median(values) for values in zip(*runs, strict=True)]
        print(f"{name:18}", *(f"{figure} {value:6.2f} s " for figure, value in zip(FIGURES, medians, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--only", default=",".join(WITHOUT), help="tricks, of: %(default)s")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.only.split(",")) - WITHOUT.keys():
        parser.error(f"there is no trick {unknown.pop()}")
    changes = {name: WITHOUT[name] for name in args.only.split(",")}

    with tempfile.TemporaryDirectory() as folder:
        jobs = Jobs(Path(folder))
        data = os.path.abspath(args.data) if os.path.exists(args.data) else args.data
        if args.data.isdecimal():
            data = str(write_clicks(jobs.scratch / "clicks.csv", int(args.data)))
        settings: dict[str, object] = {"dataset": data, "epochs": 2, "use_gpu": False}
        settings |= {"dial": False, "references": False}
        spinning = changes.pop("spinning", None)
        if changes:
            print("One thread:")
            measure(jobs, changes, settings | {"threads": 1}, args.repeats)
        if spinning:
            print("A thread for each core, beside a busy process:")
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
                try:
                    measure(jobs, {"spinning": spinning}, settings, args.repeats)
                finally:
                    neighbour.kill()


if __name__ == "__main__":
    main()
