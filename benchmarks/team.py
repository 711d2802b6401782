"""Times a team's whole job, from a file to a list for every user, beside `peer_script.py`.

FOLDER holds the already split files on which T is measured. All lists are scored by `audit` against FUTURE.
Any further flags name the columns for the peer. It needs `pip install ".[benchmarks]"`.
"""

import argparse
import json
import tempfile
from pathlib import Path

from stopwatch import Stopwatch


def measure(watch: Stopwatch, past: str, future: str, columns: list[str]) -> None:
    def accuracy(lists: str) -> str:
        folder = watch.new_name()
        watch.command("audit", lists, f"--dataset={past}", f"--future={future}", f"--output={folder}")
        metrics = json.loads((watch.scratch / folder / "audit.json").read_text())["metrics"]
        return f"Recall@20 {metrics['recall@20']:.4f}, top share {metrics['topshare@20']:.3f}"

    peer = watch.python(str(Path(__file__).resolve().with_name("peer_script.py")), past, "peer.csv", *columns)
    watch.show_job("the peer script", peer, accuracy("peer.csv"))
    for model in ("PopEASE", "DTDN"):
        run, result = watch.run(f"--dataset={past}", f"--model={model}")
        recommend = watch.command("recommend", result["output"], f"--output={model}.csv")
        watch.show_job(f"run of {model}", run)
        watch.show("  with recommend", run.seconds + recommend.seconds, accuracy(f"{model}.csv"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("folder", "past", "future"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    args, for_the_peer = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(
            Stopwatch(args.folder, Path(scratch)), str(args.past.resolve()), str(args.future.resolve()), for_the_peer
        )
