"""Given lists as a pool for the dial. They cannot be deepened: the other system has said all that it will."""

import numpy as np

from recbole_debias.auditing.given_lists import GivenLists
from recbole_debias.kernels.rerank import rerank


class ListPool:
    """The `chosen` lists, whose entries have `scores` on a log scale. They give lists of length `k`.

    Lists of similar length share an array, so that one very long list does not pad all others.
    """

    deepenings = 0

    def __init__(self, lists: GivenLists, scores: np.ndarray, chosen: np.ndarray, k: int) -> None:
        self.lists, self.chosen, self.k = lists, chosen, k
        widths = 2 ** np.ceil(np.log2(np.maximum(lists.lengths[chosen], 1))).astype(int)
        self.groups = []
        for width in np.unique(widths):
            members = np.flatnonzero(widths == width)
            items, own_scores = (lists.padded(values, chosen[members], width) for values in (lists.items, scores))
            self.groups.append((members, items, own_scores))

    def best(self, offsets: np.ndarray) -> np.ndarray:
        """The items of the new lists, shape [lists, k]. 0 fills one that ran out."""
        best = np.zeros((len(self.chosen), self.k), np.int32)
        for members, items, scores in self.groups:
            best[members] = rerank(items, scores, offsets, self.k)
        return best

    def best_entries(self, offsets: np.ndarray) -> np.ndarray:
        """The same lists, one after another, as places among all entries of the given lists."""
        lists = self.lists
        numbers, by_number = np.arange(1, len(lists.items) + 1, dtype=np.int32), np.r_[0, offsets[lists.items]]
        best = np.zeros((len(self.chosen), self.k), np.int32)
        for members, items, scores in self.groups:
            best[members] = rerank(
                lists.padded(numbers, self.chosen[members], items.shape[1]), scores, by_number, self.k
            )
        return best[best > 0] - 1

    def missed(self, offsets: np.ndarray) -> float:
        """Nothing outside the given lists may be ranked, so nothing is missed."""
        return 0.0

    def deepen(self, offsets: np.ndarray) -> None:
        """The pool holds every candidate from the start."""
