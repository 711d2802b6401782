"""The dial's coefficients under which the held-out likes are most likely.

A user is taken to pick from their shortlist by a softmax of `w s + v · (the item's terms)`, so the coefficients are
`v / w`. That likelihood is smooth and concave: a few Newton steps find its peak whatever the scale of the scores,
and it is far less noisy than a search by recall.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.data.queries import Queries
from recbole_debias.data.rows import Rows
from recbole_debias.ranking.blocks import hits_of
from recbole_debias.ranking.dial import Dial, Setting, item_terms, unpriced_dial
from recbole_debias.ranking.final_scores import Scorer
from recbole_debias.ranking.shortlists import Shortlists, shortlist

_ITEMS_A_ROUND, _POPULAR_ITEMS = 100, 500
_HALF_LIVES = (0.125, 0.25, 0.5, 1.0, 2.0)  # As multiples of the time that validation looks ahead.
_FLOOR_SHARE = 0.1  # Of a typical shortlisted score.
_RIDGE = 1.0  # On the weight of a term whose deviation is 1: what keeps a term with no evidence at 0.
_LEAST_WEIGHT = 0.01  # Of such a score. The dial never turns a model's ranking upside down.
_MOST_STEPS, _LEAST_GAIN = 20, 0.05
# Places among the terms, which are the score, the discount, the distrust, the approval and the trend.
_SCORE, _DISTRUST, _APPROVAL = 0, 2, 3


class Fit(NamedTuple):
    """A fitted setting, and how well it fits."""

    setting: Setting
    unit: float  # The gain in s that makes an item e times as likely.
    likelihood: float  # Its logarithm.
    evidence: float = 0.0  # How much higher that is than with the scores alone.


def fit_setting(
    scorer: Scorer, queries: Queries, rows: Rows, may_take_log: bool, rounds: int, device: torch.device
) -> Fit:
    """The most likely setting, without a price.

    Each round first adds the items that the last fit ranks highest to the shortlists. A fit that favours the wrong
    items is then corrected by the next.
    """
    assert queries.targets is not None

    found = shortlist(scorer, unpriced_dial(Setting(), rows, device), queries, _ITEMS_A_ROUND)
    scores = found.scores[found.items > 0]
    floors: list[float | None] = [None]
    if may_take_log and (scores > 0).any():
        floors.append(_FLOOR_SHARE * float(np.median(scores[scores > 0])))
    half_lives: list[float | None] = [share * rows.horizon for share in _HALF_LIVES] if rows.is_by_time else [None]
    half_life = half_lives[len(half_lives) // 2]
    # A model may rank nothing but rare items first, so the next ones are its best among the most popular.
    is_rare = rows.popularity < np.sort(rows.popularity)[-_POPULAR_ITEMS:][0]
    dial = Dial(Setting(), torch.from_numpy(np.where(is_rare, -np.inf, rows.barred)).to(device))
    for _ in range(rounds):
        found = found.joined(shortlist(scorer, dial, queries, _ITEMS_A_ROUND, found))
        picks = Picks(found, queries.targets, rows)
        fit = max((picks.fit(floor, half_life) for floor in floors), key=lambda fit: fit.likelihood)
        floors, dial = [fit.setting.floor], unpriced_dial(fit.setting, rows, device)
    if rounds > 1:
        others = [picks.fit(fit.setting.floor, other) for other in half_lives if other != half_life]
        fit = max([fit, *others], key=lambda fit: fit.likelihood)
    return fit


class Picks:
    """The shortlists that hold a held-out like. As in recall, a user's likes share a weight of 1."""

    def __init__(self, found: Shortlists, targets: csr_array, rows: Rows) -> None:
        picked = hits_of(found.items, targets) / np.diff(targets.indptr)[:, None]
        useful = picked.any(1)
        self.found, self.rows = Shortlists(found.items[useful], found.scores[useful]), rows
        self.picked = torch.from_numpy(picked[useful]).float()

    def fit(self, floor: float | None, half_life: float | None) -> Fit:
        if not len(self.picked):
            return Fit(Setting(half_life=half_life), 0.0, -np.inf)
        is_real = torch.from_numpy(self.found.items > 0)
        scores = self.found.on_log_scale(Setting(floor=floor)).scores
        terms = torch.from_numpy(
            np.concatenate([scores[None], item_terms(self.rows, half_life).take(self.found.items, 1)])
        )
        terms = terms.sub_(terms[:, :, :1].clone()).mul_(is_real)  # Only differences within a shortlist count.
        deviation = terms.flatten(1).std(1).clamp(min=1e-12)
        terms /= deviation[:, None, None]
        weights, likelihood = _most_likely(terms, self.picked, is_real)
        # Neither little evidence nor a bad rating is ever a merit.
        while perverse := [term for term in (_DISTRUST, _APPROVAL) if weights[term] < 0]:
            terms[perverse] = 0
            weights, likelihood = _most_likely(terms, self.picked, is_real)
        _, alone = _most_likely(terms[[_SCORE]], self.picked, is_real)
        usual_weight = float(self.picked.square().sum() / self.picked.sum())  # Of a like; a test wants it to be 1.
        weights[_SCORE].clamp_(min=_LEAST_WEIGHT)
        score, *others = (weights / deviation).tolist()
        discount, distrust, approval, trend = (weight / score for weight in others)
        setting = Setting(floor, discount, distrust, approval, trend, half_life)
        return Fit(setting, unit=1 / score, likelihood=likelihood, evidence=(likelihood - alone) / usual_weight)


def _most_likely(terms: Tensor, picked: Tensor, is_real: Tensor) -> tuple[Tensor, float]:
    """Newton's method for the weights of `terms [terms, queries, width]`, with their log-likelihood."""
    flat, counts, padding = terms.flatten(1), picked.sum(1, keepdim=True), torch.where(is_real, 0, -1e30)
    observed = flat @ picked.flatten()

    def at(weights: Tensor) -> tuple[float, Tensor]:
        log_chances = (weights @ flat).view_as(picked).add_(padding).log_softmax(1)
        return float((picked * log_chances).sum() - _RIDGE * weights @ weights / 2), log_chances.exp_()

    weights = torch.zeros(len(terms))
    likelihood, chances = at(weights)
    for _ in range(_MOST_STEPS):
        weighted = terms * (chances * counts)
        means = weighted.sum(2)
        gradient = observed - means.sum(1) - _RIDGE * weights
        curvature = weighted.flatten(1) @ flat.T - (means / counts.T) @ means.T + _RIDGE * torch.eye(len(terms))
        step = torch.linalg.solve(curvature, gradient)
        has_improved = False
        while not has_improved and step @ gradient > _LEAST_GAIN:
            new_likelihood, new_chances = at(weights + step)
            has_improved = new_likelihood > likelihood
            if not has_improved:  # Far from the peak a whole step may overshoot.
                step /= 2
        if not has_improved:
            break
        weights, likelihood, chances = weights + step, new_likelihood, new_chances
    return weights, likelihood
