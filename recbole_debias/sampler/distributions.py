"""The samplers that we ship. Below, p is the training count, i the positive and j the negative."""

import numpy as np

from recbole_debias.kernels.draw import SamplingTable
from recbole_debias.sampler.negatives import NegativeSampler

_MOST_TIED_WEIGHT = 0.2  # The share of all weight that a margin may leave out for being of the very same count.


class Uniform(NegativeSampler):
    """Draws all items evenly."""

    def weights(self) -> np.ndarray:
        return np.ones(len(self.counts))


class Popularity(NegativeSampler):
    """Draws in proportion to `max(p_j, 1)^alpha`."""

    def weights(self) -> np.ndarray:
        return np.maximum(self.counts, 1.0) ** self.settings.alpha


class _RarerOrCommoner(Popularity):
    """Draws by popularity, from items whose count is well below or well above the positive's."""

    def sides(self, margin: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By positive item: where in `order` the rarer side ends and the commoner begins, and the rarer's chance."""
        raise NotImplementedError

    def sampling_table(self, margin_scale: float) -> SamplingTable:
        prefix_end, suffix_start, chance = self.sides(self.settings.margin * margin_scale)
        has_no_side = (prefix_end == 0) & (suffix_start == len(self.order))
        suffix_start[has_no_side], chance[has_no_side] = 0, 0  # Then any item serves.
        return SamplingTable(self.order, self.edges, prefix_end, suffix_start, chance)

    def _places(self, below: np.ndarray, above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where in `order` the counts under `below` end, and where those over `above` begin."""
        sorted_counts = self.counts[self.order]
        return np.searchsorted(sorted_counts, below, "left"), np.searchsorted(sorted_counts, above, "right")


class Margin(_RarerOrCommoner):
    """DTDN's sampler: draws among the items with `|p_j - p_i| > min(margin, margin_share p_i)`."""

    def sides(self, margin: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An item's margin is halved until it leaves `pool` candidates, and dropped if even 0 leaves fewer."""
        margins = np.minimum(float(margin), self.settings.margin_share * self.counts)
        while True:
            prefix_end, suffix_start = self._places(self.counts - margins, self.counts + margins)
            has_too_few = prefix_end + len(self.order) - suffix_start < self.settings.pool
            if not (has_too_few & (margins >= 1)).any():
                break
            margins[has_too_few] /= 2
        # Where one-row items abound, keeping them from being negatives for each other lifts them above all others.
        left_out = (self.edges[suffix_start] - self.edges[prefix_end]) / self.edges[-1]
        has_no_margin = has_too_few | ((margins < 1) & (left_out > _MOST_TIED_WEIGHT))
        prefix_end[has_no_margin] = suffix_start[has_no_margin] = 0
        weight_below, weight_above = self.edges[prefix_end], self.edges[-1] - self.edges[suffix_start]
        return prefix_end, suffix_start, weight_below / (weight_below + weight_above)


class Pnsm(_RarerOrCommoner):
    """DICE's sampler: on a coin toss, draws among the items with `p_j > p_i + margin` or those with `p_j < p_i / 2`."""

    def sides(self, margin: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A side with fewer than `pool` items is left out; if both are that small, the larger serves."""
        prefix_end, suffix_start = self._places(self.counts / 2, self.counts + margin)
        below, above = prefix_end, len(self.order) - suffix_start
        chance = np.where(np.minimum(below, above) >= self.settings.pool, 0.5, below > above)
        return np.where(chance > 0, prefix_end, 0), np.where(chance < 1, suffix_start, len(self.order)), chance
