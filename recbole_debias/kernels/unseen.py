"""Exact weighted draws among the items that one user has not seen, at a cost that the catalogue's size does not set."""

import numpy as np


class UnseenWeights:
    """The runs of unseen places that lie between a user's seen ones, with their weights laid end to end.

    Place n covers `edges[n]` to `edges[n + 1]`. `seen` ascends, and leaves out at least one place.
    """

    def __init__(self, edges: np.ndarray, seen: np.ndarray) -> None:
        starts, ends = np.append(0, seen + 1), np.append(seen, len(edges) - 1)
        self.edges, self.starts, self.ends = edges, starts[starts < ends], ends[starts < ends]
        self.totals = np.append(0, np.cumsum(edges[self.ends] - edges[self.starts]))  # The weight before each run.

    def draw_outside(self, gap_starts: np.ndarray, gap_ends: np.ndarray, spots: np.ndarray) -> np.ndarray:
        """A place for each spot in [0, 1): outside its gap, or inside if nothing else is unseen."""
        below, gap_top, total = self._weight_before(gap_starts), self._weight_before(gap_ends), self.totals[-1]
        outside = below + (total - gap_top)
        points = spots * outside
        points = np.where(points < below, points, gap_top + (points - below))
        return self._place_at(np.where(outside > 0, points, spots * total))

    def _weight_before(self, places: np.ndarray) -> np.ndarray:
        run = (np.searchsorted(self.starts, places, "right") - 1).clip(0)
        within_run = places.clip(self.starts[run], self.ends[run])
        return self.totals[run] + (self.edges[within_run] - self.edges[self.starts[run]])

    def _place_at(self, points: np.ndarray) -> np.ndarray:
        run = np.searchsorted(self.totals[:-1], points, "right") - 1
        places = np.searchsorted(self.edges, self.edges[self.starts[run]] + (points - self.totals[run]), "right") - 1
        return places.clip(self.starts[run], self.ends[run] - 1)  # Rounding must not reach a seen neighbour.
