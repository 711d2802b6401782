"""Exact weighted draws among the items that one user has not seen, at a cost that the catalogue's size does not set."""

import numpy as np


class UnseenWeights:
    """The runs of unseen places that lie between a user's seen ones, with their weights laid end to end.

    A place is an item's position in the order of a `SamplingTable`.

    Args:
        edges: The running total of all weights, `[places + 1]`: place n covers `edges[n]` to `edges[n + 1]`.
        seen: The user's places in ascending order, `[seen]`. At least one place must be missing from them.
    """

    def __init__(self, edges: np.ndarray, seen: np.ndarray) -> None:
        starts = np.append(0, seen + 1)
        ends = np.append(seen, len(edges) - 1)
        has_places = starts < ends
        self.edges = edges
        self.starts, self.ends = starts[has_places], ends[has_places]
        run_weights = edges[self.ends] - edges[self.starts]
        self.totals = np.append(0, np.cumsum(run_weights))  # The weight before each run, and last the weight of all.

    def draw_outside(self, gap_starts: np.ndarray, gap_ends: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Draw unseen places in proportion to their weights, each outside a gap unless nothing else is unseen.

        Args:
            gap_starts: The first place of each draw's gap, `[draws]`.
            gap_ends: The first place after it, `[draws]`.
            uniforms: Random numbers in [0, 1), `[draws]`.

        Returns:
            The places, `[draws]`.
        """
        total = self.totals[-1]
        before_gap = self._weight_before(gap_starts)
        through_gap = self._weight_before(gap_ends)
        outside_gap = before_gap + (total - through_gap)
        points = uniforms * outside_gap
        points = np.where(points < before_gap, points, through_gap + (points - before_gap))
        return self._place_at(np.where(outside_gap > 0, points, uniforms * total))

    def _weight_before(self, places: np.ndarray) -> np.ndarray:
        """The unseen weight that lies before each place."""
        run = (np.searchsorted(self.starts, places, "right") - 1).clip(0)
        within_run = places.clip(self.starts[run], self.ends[run])
        return self.totals[run] + (self.edges[within_run] - self.edges[self.starts[run]])

    def _place_at(self, points: np.ndarray) -> np.ndarray:
        """The place that covers each point of the unseen weight."""
        run = np.searchsorted(self.totals[:-1], points, "right") - 1
        points_of_all_weight = self.edges[self.starts[run]] + (points - self.totals[run])
        places = np.searchsorted(self.edges, points_of_all_weight, "right") - 1
        return places.clip(self.starts[run], self.ends[run] - 1)  # Rounding must not reach a seen neighbour.
