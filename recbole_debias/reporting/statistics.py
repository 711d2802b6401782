"""Paired tests over users, against a baseline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from recbole_debias.evaluator.accuracy import paired_gap
from recbole_debias.reporting.findings import Findings, Method

LEVEL = 0.05


class Difference(NamedTuple):
    """How a method stands against its baseline."""

    baseline: str
    gain: float  # As a share of the baseline's score.
    p: float  # Corrected for all the comparisons in that metric.


def paired_p(one: np.ndarray, other: np.ndarray) -> float:
    """Two-sided paired t-test."""
    if len(one) < 2 or np.array_equal(one, other):
        return 1.0
    gap, error = paired_gap(one, other)
    return float(2 * stdtr(len(one) - 1, -abs(gap) / error)) if error else 0.0


def holm(p_values: Sequence[float]) -> np.ndarray:
    """The p-values after Holm's correction for multiple comparisons, in the given order."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1)


def baseline_of(method: Method, findings: Findings) -> Method | None:
    """Where the baseline ran on several backbones or sweep values, the one on this method's own."""
    named = [one for one in findings.methods if findings.is_baseline(one)]
    baseline = min(named, key=lambda one: (one.backbone != method.backbone, one.point != method.point), default=None)
    # A sequential model asks once for each held-out row, which pairs with users only if each has one.
    pairs = baseline is not None and baseline is not method and np.array_equal(baseline.lists.users, method.lists.users)
    return baseline if pairs else None


def _gain(own: np.ndarray, baseline: np.ndarray) -> float:
    if baseline.any():
        return float(own.mean() / baseline.mean() - 1)
    return np.inf if own.any() else 0.0


def differences(findings: Findings, key: str | None = None) -> dict[str, Difference]:
    """Each method's gain over its baseline in a metric of accuracy, by default the headline, by the method's name.

    A user's score is first averaged over the seeds, so the p-value covers variation between users, not between seeds.
    """
    found = {}
    for method in findings.methods:
        if baseline := baseline_of(method, findings):
            own, other = (one.by_user(key or findings.metric) for one in (method, baseline))
            found[method.name] = Difference(baseline.name, _gain(own, other), paired_p(own, other))
    adjusted = holm([difference.p for difference in found.values()])
    return {name: difference._replace(p=p) for (name, difference), p in zip(found.items(), adjusted, strict=True)}
