"""Times single requests to finished runs on one thread, and checks their lists against those of all users at once.

Give it runs with the same items and more users to see that a request does not grow with them.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import recbole_debias

TOP = 20


def timed(ask: Callable[[str], object], ids: list[str]) -> str:
    """The median and the 99th percentile by the clock, and the mean CPU time, which other programs disturb less."""
    ask(ids[0])  # The first request of a kind builds what the others share.
    seconds, cpu_started = [], time.process_time()
    for one in ids:
        started = time.perf_counter()
        ask(one)
        seconds.append(time.perf_counter() - started)
    cpu = (time.process_time() - cpu_started) / len(ids)
    return " | ".join(f"{1000 * value:.2f}" for value in (*np.quantile(seconds, [0.5, 0.99]), cpu))


def from_threads(ask: Callable[[str], object], ids: list[str]) -> str:
    started, cpu_started = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, ids))
    clock, cpu = (1000 * (time.perf_counter() - started), 1000 * (time.process_time() - cpu_started))
    return f"From 4 threads, a request adds {clock / len(ids):.2f} ms by the clock and {cpu / len(ids):.2f} ms of CPU."


def agreement(run: recbole_debias.Run, users: list[str]) -> str:
    together = run.recommend(users, TOP)
    singly = [run.recommend([user], TOP) for user in users]
    items, scores = (np.concatenate([one[column] for one in singly]) for column in ("item_id", "score"))
    return (
        f"Singly and together, {np.count_nonzero(items != together['item_id']):,} of {len(items):,} slots differ, "
        f"and the scores by at most {np.abs(scores - together['score']).max():.1e}."
    )


def measure(folder: str, requests: int) -> None:
    run, rng = recbole_debias.load(folder, threads=1, use_gpu=False), np.random.default_rng(0)
    rows = run.model()[1]
    users = [rows.user_ids[user] for user in rng.permutation(np.flatnonzero(rows.activity))[:requests]]
    items = [rows.item_ids[item] for item in rng.permutation(np.flatnonzero(rows.popularity))]
    print(f"\n{run!r}\n{rows.shape[0] - 1:,} users, {rows.shape[1] - 1:,} items, {rows.train.nnz:,} rows\n")
    print("| request | median, ms | 99th percentile | mean CPU |\n|---|---|---|---|")
    some = items[: min(1000, len(items) // 2)]
    kinds: dict[str, Callable[[str], object]] = {
        "one user": lambda user: run.recommend([user], TOP),
        f"{len(some):,} items blocked": lambda user: run.recommend([user], TOP, blocked=some),
        f"{len(some):,} candidates": lambda user: run.recommend([user], TOP, candidates=some),
        "with a history of 5 items": lambda user: run.recommend([user], TOP, history={user: items[:5]}),
    }
    for name, ask in kinds.items():
        print(f"| {name} | {timed(ask, users)} |")
    print(f"| similar items | {timed(lambda item: run.similar([item]), items[:requests])} |")
    child = multiprocessing.get_context("fork").Process(
        target=lambda: print(f"| one user, after a fork | {timed(kinds['one user'], users)} |")
    )
    child.start()
    child.join()
    print("", from_threads(kinds["one user"], users), agreement(run, users), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="DIR", help="run folders")
    parser.add_argument("--requests", type=int, default=1000, help="of each kind")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        measure(folder, arguments.requests)
