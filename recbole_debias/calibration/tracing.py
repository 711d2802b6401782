"""Measuring on validation what each price on exposure costs in accuracy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array

from recbole_debias.calibration.likelihood import Fit
from recbole_debias.data.queries import Queries
from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.accuracy import LEAST_HITS, Accuracy, paired_gap
from recbole_debias.evaluator.bias import gini, top_share
from recbole_debias.ranking.curve import Curve, Point
from recbole_debias.ranking.dial import Setting, unpriced_dial
from recbole_debias.ranking.final_scores import Scorer
from recbole_debias.ranking.prices import ExposurePrices, Pool
from recbole_debias.ranking.shortlists import CandidatePool, shortlist

# Values of η, in the unit in which a gain of 1 makes an item e times as likely.
_PRICES = (0.15, 0.3, 0.45, *(0.55 * 1.12**step for step in range(30)))
_CLEAR_GAIN = 2.0  # Standard errors by which a change must beat no change.
_CLEAR_EVIDENCE = 4.0  # The gain in log-likelihood that three idle terms reach once in twenty times.
_MOST_COST = 0.5  # The curve ends here.
_MOST_VALID_SLOTS, _MOST_TRACED_SLOTS = 20 * 8192, 20 * 4096


def trace_curve(
    scorer: Scorer, fit: Fit, valid: Queries, users: Queries, rows: Rows, accuracy: Accuracy, device: torch.device
) -> Curve:
    """The curve of a model's scores. Prices come from `users`, and accuracy from `valid`."""
    k = accuracy.k
    most_valid, most_priced = sample_sizes(k)
    valid, users = valid.sample(most_valid), users.sample(most_priced)
    assert valid.targets is not None
    return trace_pools(
        fit,
        valid_pool=lambda setting: CandidatePool(scorer, setting, valid, k, device),
        priced_pool=lambda setting: CandidatePool(scorer, setting, users, k, device),
        unchanged_lists=shortlist(scorer, unpriced_dial(Setting(), rows, device), valid, k).items,
        targets=valid.targets,
        rows=rows,
        accuracy=accuracy,
    )


def sample_sizes(k: int) -> tuple[int, int]:
    """How many lists of length `k` a curve needs to tell their accuracy, and how many to tell their exposure."""
    return max(1024, _MOST_VALID_SLOTS // k), max(512, _MOST_TRACED_SLOTS // k)


def trace_pools(
    fit: Fit,
    *,
    valid_pool: Callable[[Setting], Pool],
    priced_pool: Callable[[Setting], Pool],
    unchanged_lists: np.ndarray,
    targets: csr_array,
    rows: Rows,
    accuracy: Accuracy,
    priced_start: np.ndarray | None = None,
) -> Curve:
    """From the most accurate setting through rising prices.

    `unchanged_lists` and `targets` have a row for each user of `valid_pool`. Prices come from `priced_pool`.
    If the fit's setting has a price already, the curve starts there, and `priced_start` has its offsets.
    """
    k = accuracy.k

    def pool_for(setting: Setting) -> Pool:
        pool = valid_pool(setting)
        pool.deepen(setting.offsets(rows))
        return pool

    most_accurate = setting = fit.setting
    pool = pool_for(setting)
    start = setting.offsets(rows) if priced_start is None else priced_start
    best = accuracy.by_query(pool.best(start), targets)
    unchanged = accuracy.by_query(unchanged_lists, targets)
    gain, error = paired_gap(best, unchanged)
    # The likelihood sees all of each list, so on a small part it tells a real gain from noise where the metric cannot.
    if gain <= (0 if fit.evidence > _CLEAR_EVIDENCE else _CLEAR_GAIN * error) or np.count_nonzero(best) < LEAST_HITS:
        most_accurate, best = Setting(), unchanged
        setting = Setting(floor=setting.floor)  # The same order, on the scale that prices need.
        pool, start = pool_for(setting), setting.offsets(rows)
    prices = ExposurePrices(priced_pool(setting), setting, rows)
    if setting.price:
        prices.settle_afresh(setting.price)

    def point(setting: Setting, scores: np.ndarray, offsets: np.ndarray) -> Point:
        loss, error = paired_gap(best, scores)
        slots = prices.slots(offsets)[1:]
        cost = (loss + error) / best.mean() if best.any() else 0.0
        return Point(setting, float(scores.mean()), float(cost), gini(slots), top_share(slots))

    points = [point(most_accurate, best, start)]
    if np.count_nonzero(best) < LEAST_HITS:  # Too few to tell what a price costs.
        return Curve(k, points)
    for price in (share * fit.unit for share in _PRICES if share * fit.unit >= setting.price):
        if points[-1].cost > _MOST_COST:
            break
        offsets, is_sound = prices.settle(price)
        if not is_sound:
            break
        if pool.deepenings < prices.pool.deepenings:
            pool.deepen(offsets)
        priced = replace(setting, price=price, unit=fit.unit)
        points.append(point(priced, accuracy.by_query(pool.best(offsets), targets), offsets))
    return Curve(k, points)
