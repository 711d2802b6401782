"""Times `audit` and `rerank` on generated lists, in units of T: one epoch of RecBole's own BPR on FOLDER."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from generated import write_clicks
from stopwatch import Stopwatch


def write_lists(path: Path, past: pd.DataFrame, rows: int, length: int, shuffled: bool = False) -> str:
    """Lists of the past's first users. They lean to the popular items, which have the low ids, and repeat none."""
    if not path.exists():
        rng, users = np.random.default_rng(0), np.unique(past["user"])[: rows // length]
        steps = rng.geometric(np.geomspace(0.2, 0.004, length), (len(users), length))
        scores = -np.sort(-rng.random(steps.shape, np.float32), axis=1)
        columns = {"user": np.repeat(users, length), "item": steps.cumsum(1).ravel() - 1, "score": scores.ravel()}
        lists = pd.DataFrame(columns)
        (lists.sample(frac=1, random_state=0) if shuffled else lists).to_csv(path, index=False)
    return str(path)


def measure(folder: Path, rows: int, scratch: Path) -> None:
    watch = Stopwatch(folder, scratch)

    def show(name: str, *words: str) -> None:
        watch.show_job(name, watch.command(*words, "--threads=1", "--use_gpu=false"))

    large = write_clicks(scratch / "large.csv", rows)
    short = write_lists(scratch / "short.csv", pd.read_csv(large), rows, 20)
    show("audit, lists of 20, a past of as many rows", "audit", short, f"--dataset={large}", "--output=audit")

    clicks = pd.read_csv(write_clicks(scratch / "small.csv", rows // 10))
    is_past = clicks["timestamp"] < clicks["timestamp"].quantile(0.9)
    clicks[is_past].to_csv(scratch / "past.csv", index=False)
    clicks[~is_past].to_csv(scratch / "future.csv", index=False)
    long = write_lists(scratch / "long.csv", clicks, rows, 200)
    shuffled = write_lists(scratch / "shuffled.csv", clicks, rows, 200, shuffled=True)
    audit, rerank = ["--dataset=past.csv", "--output=audit"], ["--dataset=past.csv", "--output=new.csv"]
    show("audit, lists of 200, a past of a tenth as many rows", "audit", long, *audit)
    show("  with the rows in random order", "audit", shuffled, *audit)
    show("  with a future and the references", "audit", long, *audit, "--future=future.csv")
    show("rerank of those lists, with a future", "rerank", long, *rerank, "--future=future.csv")
    show("  to a top share", "rerank", long, *rerank, "--top_share=0.2")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="already split files")
    parser.add_argument("--rows", type=int, default=10**7, help="of each file of lists")
    parser.add_argument("--scratch", type=Path, help="a folder that keeps the generated files for the next time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure(args.folder.resolve(), args.rows, (args.scratch or Path(temporary)).resolve())
