"""A chain of updates beside a new run: how much the lists change each night, and how accurate they are at its end.

    python benchmarks/nightly.py FILE --time=COLUMN [--nights=14] [--share=0.006] [any setting as --key=value]

The latest tenth of the rows is the future, which nothing trains on. Each night adds `share` of the rows before it.
"""

import argparse
import logging
import math
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import recbole_debias
from recbole_debias.cli import take_settings
from recbole_debias.nightly.earlier_run import EarlierRun
from recbole_debias.trainer.retraining import retrain
from recbole_debias.trainer.run_folder import RunFolder

FUTURE_SHARE = 0.1
Lists = dict[str, list[str]]


def lists_of(folder: Path) -> Lists:
    return recbole_debias.load(folder).recommend(top=20).groupby("user_id")["item_id"].agg(list).to_dict()


def changed_share(before: Lists, after: Lists) -> float:
    """Of the top-10 entries of the users who have both lists."""
    kept = [len(set(before[user][:10]) & set(after[user][:10])) for user in before.keys() & after.keys()]
    return 1 - float(np.mean(kept)) / 10


def likes_of(folder: Path) -> dict[str, set[str]]:
    rows = recbole_debias.load(folder).rows.all_for_training()
    users, items = rows.train.nonzero()
    return pd.Series(np.array(rows.item_ids)[items]).groupby(np.array(rows.user_ids)[users]).agg(set).to_dict()


def recall(lists: Lists, wanted: dict[str, set[str]]) -> float:
    return float(np.mean([len(items.intersection(lists.get(user, []))) / len(items) for user, items in wanted.items()]))


def top_share(lists: Lists, n_items: int) -> float:
    slots = pd.Series(lists.values()).explode().value_counts()
    return float(slots.iloc[: math.ceil(n_items / 100)].sum() / slots.sum())


def train_from_random_weights(earlier: EarlierRun, output: Path) -> None:
    """The control: the same rows and choices, and all the epochs."""
    config = earlier.config_for(pd.DataFrame(), {"output": str(output), "threads": 1})
    folder = RunFolder.of(config)
    folder.begin(config, earlier.rows)
    retrain(config, earlier.rows, earlier.chosen, "refit", folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--time", required=True)
    parser.add_argument("--nights", type=int, default=14)
    parser.add_argument("--share", type=float, default=0.006)
    args, words = parser.parse_known_args()
    _, settings = take_settings(words, [])
    rows = pd.read_csv(args.file, sep="\t" if args.file.endswith(".inter") else ",")
    rows = rows.sort_values(args.time, kind="stable")
    last = round((1 - FUTURE_SHARE) * len(rows))
    ends = [last - round(left * args.share * len(rows)) for left in range(args.nights, -1, -1)]
    logging.disable(logging.WARNING)

    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, f"night-{night}") for night in range(len(ends))]
        started = time.process_time()
        first = recbole_debias.run(dataset=rows[: ends[0]], output=folders[0], threads=1, **settings)
        print(f"first run: {first['best_epoch'] + 1} epochs, {time.process_time() - started:.1f} s of CPU")
        lists, seconds = [lists_of(folders[0])], []
        for night in range(1, len(ends)):
            started = time.process_time()
            recbole_debias.update(folders[night - 1], rows[: ends[night]], folders[night], threads=1)
            seconds.append(time.process_time() - started)
            lists.append(lists_of(folders[night]))
            shutil.rmtree(folders[night - 1])
        changes = [changed_share(before, after) for before, after in zip(lists, lists[1:], strict=False)]
        print(f"a night: {np.mean(seconds):.1f} s; changed {np.mean(changes):.1%} (at most {max(changes):.1%})")

        new, whole = Path(scratch, "new"), Path(scratch, "whole")
        recbole_debias.run(dataset=rows[:last], output=new, references=False, threads=1, **settings)
        recbole_debias.run("Pop", rows, output=whole, references=False, threads=1)  # Only to read the likes.
        had = likes_of(new)
        later = {user: items - had[user] for user, items in likes_of(whole).items() if user in had}
        wanted = {user: items for user, items in later.items() if items}
        control, earlier = Path(scratch, "control"), EarlierRun(folders[-1])
        train_from_random_weights(earlier, control)
        rivals = {"never updated": lists[0], "updated": lists[-1]}
        rivals |= {"same choices, random weights": lists_of(control), "new run": lists_of(new)}
        for name, one in rivals.items():
            print(f"{name}: recall@20 {recall(one, wanted):.4f}, top share {top_share(one, earlier.rows.shape[1]):.1%}")


if __name__ == "__main__":
    main()
