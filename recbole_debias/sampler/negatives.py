"""Uniform, popularity and popularity-margin negatives. None is ever padding or an item that its user has."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from recbole_debias.kernels.draw import SamplingTable, draw


class NegativeSampler:
    """With p the training count and i the positive, a negative j is drawn

    - `uniform`: evenly;
    - `popularity`: in proportion to `max(p_j, 1)^alpha`;
    - `margin` (DTDN): likewise, among items with `|p_j - p_i| > min(margin, margin_share p_i)`;
    - `pnsm` (DICE): likewise, on a coin toss among those with `p_j > p_i + margin` or those with `p_j < p_i / 2`.
    """

    def __init__(self, train: csr_array, args: Mapping[str, Any]) -> None:
        self.train, self.args = train, args
        self.counts = np.bincount(train.indices, minlength=train.shape[1])
        self.order = (1 + np.argsort(self.counts[1:], kind="stable")).astype(np.int32)
        self.sorted_counts = self.counts[self.order]
        alpha = 0 if args["distribution"] == "uniform" else args["alpha"]
        self.edges = np.r_[0, np.cumsum(np.maximum(self.sorted_counts, 1.0) ** alpha)]

    def sample(self, count: int, margin_scale: float, device: torch.device) -> torch.Tensor:
        """`count` negatives for each training row. The seed comes from torch's generator."""
        seed = int(torch.randint(2**62, ()))
        return draw(self.sampling_table(margin_scale), self.train, self.train, count, seed, device)

    def sampling_table(self, margin_scale: float) -> SamplingTable:
        margin = self.args["margin"] * margin_scale
        rule = {"margin": self._margin, "pnsm": self._pnsm}.get(self.args["distribution"])
        if rule is None:
            return _table_of_all_items(self.order, self.edges)
        prefix_end, suffix_start, chance = rule(margin)
        has_none = (prefix_end == 0) & (suffix_start == len(self.order))
        suffix_start[has_none], chance[has_none] = 0, 0
        return SamplingTable(self.order, self.edges, prefix_end, suffix_start, chance)

    def _sides(self, below: np.ndarray, above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.searchsorted(self.sorted_counts, below, "left"), np.searchsorted(self.sorted_counts, above, "right")

    def _margin(self, margin: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An item's margin is halved until it leaves `pool` candidates, and dropped if even 0 leaves fewer."""
        margins = np.minimum(float(margin), self.args["margin_share"] * self.counts)
        while True:
            prefix_end, suffix_start = self._sides(self.counts - margins, self.counts + margins)
            short = prefix_end + len(self.order) - suffix_start < self.args["pool"]
            if not (short & (margins >= 1)).any():
                break
            margins[short] /= 2
        prefix_end[short] = suffix_start[short] = 0
        below = self.edges[prefix_end]
        return prefix_end, suffix_start, below / (below + (self.edges[-1] - self.edges[suffix_start]))

    def _pnsm(self, margin: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A side with fewer than `pool` items is left out; if both are that small, the larger serves."""
        prefix_end, suffix_start = self._sides(self.counts / 2, self.counts + margin)
        below, above = prefix_end, len(self.order) - suffix_start
        chance = np.where(np.minimum(below, above) >= self.args["pool"], 0.5, below > above)
        return np.where(chance > 0, prefix_end, 0), np.where(chance < 1, suffix_start, len(self.order)), chance


def _table_of_all_items(order: np.ndarray, edges: np.ndarray) -> SamplingTable:
    nothing = np.zeros(len(order) + 1, np.int64)
    return SamplingTable(order, edges, nothing, nothing, nothing.astype(float))


def sampled_candidates(
    targets: csr_array, hidden: csr_array, weights: np.ndarray, count: int, seed: Sequence[int]
) -> csr_array:
    """Each row's targets, with `count` other items for each, drawn with replacement as in RecBole."""
    table = _table_of_all_items(np.arange(1, len(weights), dtype=np.int32), np.r_[0.0, np.cumsum(weights[1:])])
    stream = int(np.random.default_rng(seed).integers(2**62))
    negatives = draw(table, targets, targets + hidden, count, stream, torch.device("cpu")).numpy().ravel()
    drawn = csr_array((np.ones(len(negatives), np.float32), negatives, targets.indptr * count), shape=targets.shape)
    drawn.sum_duplicates()
    return targets + drawn
