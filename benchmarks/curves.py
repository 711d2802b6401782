"""Validation Recall@20 against training time, for our models and for their peers.

python benchmarks/curves.py MODEL DATASET SECONDS [SETTINGS AS JSON]

All are scored by one evaluation on one split. Building a model counts as training; validating does not,
nor does loading data or code.
"""

import json
import math
import sys
import time
from contextlib import suppress
from typing import Any

from recbole_debias.config import Config
from recbole_debias.data import Dataset, data_preparation
from recbole_debias.evaluator.lists import rank
from recbole_debias.trainer import build_trainer

Curve = list[tuple[float, float]]
# Each with its own defaults but our size, and more rounds than it needs: its class, rounds, and rounds a validation.
IMPLICIT = {
    "implicit BPR": ("bpr.BayesianPersonalizedRanking", 300, 10),
    "implicit ALS": ("als.AlternatingLeastSquares", 15, 1),
}


class OutOfTime(Exception):
    pass


def through_recbole(curve: Curve, config: Config, limit: float) -> None:
    train, valid, _ = data_preparation(config, Dataset(config))
    started = time.perf_counter()
    trainer = build_trainer(config, train.dataset)
    building = time.perf_counter() - started

    def record(epoch: int, score: float) -> None:
        curve.append((building + sum(entry["seconds"] for entry in trainer.history), score))
        if curve[-1][0] > limit:
            raise OutOfTime

    trainer.fit(train, valid, verbose=False, saved=False, callback_fn=record)


def through_implicit(curve: Curve, name: str, config: Config) -> None:
    from pkgutil import resolve_name

    import torch
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    kind, rounds, step = IMPLICIT[name]
    dataset = Dataset(config)
    valid = data_preparation(config, dataset)[1]

    started = 0.0

    def score(queries: Any) -> torch.Tensor:
        users, items = torch.from_numpy(model.user_factors), torch.from_numpy(model.item_factors)
        return users[queries[dataset.uid_field]] @ items.T

    def record(done: int, *progress: Any) -> None:
        nonlocal started
        if (done + 1) % step == 0:
            seconds = time.perf_counter() - started
            curve.append((seconds, float(rank([score], valid, 20)[0].recall(20).mean())))
            started = time.perf_counter() - seconds

    with threadpool_limits(1, "blas"):  # As its manual asks: it has threads of its own.
        model = resolve_name(f"implicit.cpu.{kind}")(factors=64, iterations=rounds, random_state=0)
        started = time.perf_counter()
        model.fit(csr_matrix(dataset.rows.train), show_progress=False, callback=record)


def measure(name: str, dataset: str, limit: float, settings: dict[str, Any]) -> dict[str, Any]:
    curve: Curve = []
    with suppress(OutOfTime):
        if name in IMPLICIT:
            through_implicit(curve, name, Config("Vanilla", dataset, None, {"use_gpu": False}))
        else:
            through_recbole([], Config(name, "ml-100k", None, settings | {"epochs": 1}), math.inf)  # Loads its code.
            through_recbole(curve, Config(name, dataset, None, settings), limit)
        return {"curve": curve, "cut_off": False}
    return {"curve": curve, "cut_off": True}


if __name__ == "__main__":
    name, data, seconds, *given = sys.argv[1:]
    print(json.dumps(measure(name, data, float(seconds), json.loads(given[0]) if given else {})))
