"""The search for each item's nearest items and the regressions on them, cut into blocks of items.

The blocks run here or on a cluster, and their number never changes a result. `kernels/neighbours.py` has the notation.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from recbole_debias.cluster.blocks import blocks_at_once, map_blocks
from recbole_debias.kernels.csr import Csr
from recbole_debias.kernels.neighbours import lower_gram, nearest_items, regress_on_nearest, triangle_sizes

_FLOATS_A_ROUND = 2**25
_MOST_ROUNDS = 16  # Each round may read all of G again, so on large catalogues rounds grow instead of multiplying.


class Neighbourhoods:
    """Each item's nearest items, and ridge regressions of the item on them alone.

    Args:
        plain: X, `[users, items]`.
        weighted: WX, with the same entries, and each user's items in order.
        scale: As in `nearest_items`.
        most: As in `nearest_items`.
        targets: Y, in the shape of X, if the items to predict are not those of X. YᵀWX then takes G's place in
            `nearest`, and so on the right-hand sides.

    Attributes:
        nearest: `[items, items]`. Row j holds `G_ij` for its nearest items i.
    """

    def __init__(
        self,
        plain: csr_array,
        weighted: csr_array,
        scale: np.ndarray,
        most: np.ndarray,
        targets: csr_array | None = None,
    ) -> None:
        by_item, by_user = Csr.of(plain.T.tocsr()), Csr.of(weighted)
        by_target = by_item if targets is None else Csr.of(targets.T.tocsr())
        self.nearest = _rows_in_blocks(functools.partial(nearest_items, by_target, by_user, scale, most), by_target)
        self._sizes = triangle_sizes(self.nearest)
        self._rounds = min(math.ceil(self._sizes.sum() / _FLOATS_A_ROUND), _MOST_ROUNDS)
        self._factors = by_item, by_user  # Of G.
        # Reading a row of G is many times faster than summing it, so G is kept if it is no larger than a round.
        most_entries = _most_entries_of_lower_gram(weighted)
        if self._rounds > 1 and most_entries.sum() <= self._sizes.sum() / self._rounds:
            gram = _rows_in_blocks(functools.partial(lower_gram, by_item, by_user, most_entries), by_item)
            self._factors = Csr.of(eye_array(len(most), format="csr")), Csr.of(gram)

    def regress(self, ridges: np.ndarray) -> np.ndarray:
        """For each of `ridges [n, items]`, the weights of the entries of `nearest`: `[n, entries]`.

        Items are solved in rounds, to hold only some of their matrices `G_NN` at a time.
        """
        rounds = _even_blocks(self._sizes, max(self._rounds, blocks_at_once()))
        work = _Regression(*self._factors, ridges, most_floats=max(self._sizes[items].sum() for items in rounds))
        weights, starts = np.empty((len(ridges), self.nearest.nnz), np.float32), self.nearest.indptr
        for items, solved in zip(rounds, map_blocks(work, (self.nearest[items] for items in rounds)), strict=True):
            weights[:, starts[items.start] : starts[items.stop]] = solved
        return weights


@dataclass
class _Regression:
    """Solves one round after another in the same working space, which each process makes for itself."""

    by_item: Csr
    by_user: Csr
    ridges: np.ndarray
    most_floats: int

    @functools.cached_property
    def _triangles(self) -> np.ndarray:
        return np.empty(self.most_floats, np.float32)

    def __call__(self, nearest: csr_array) -> np.ndarray:
        return regress_on_nearest(self.by_item, self.by_user, self.ridges, nearest, self._triangles)


def _even_blocks(costs: np.ndarray, count: int) -> list[slice]:
    """At most `count` runs of items that cost about the same."""
    cuts = np.searchsorted(np.cumsum(costs), np.linspace(0, costs.sum(), count + 1)[1:-1], side="right")
    return [slice(start, end) for start, end in itertools.pairwise(np.unique([0, *cuts, len(costs)]).tolist())]


def _rows_in_blocks(rows_of: Callable[[slice], csr_array], by_item: Csr) -> csr_array:
    """A matrix with a row for each item, whose cost follows the item's count."""
    blocks = list(map_blocks(rows_of, _even_blocks(np.diff(by_item.starts), blocks_at_once())))
    return blocks[0] if len(blocks) == 1 else vstack(blocks, format="csr")  # Stacking would copy a lone block.


def _most_entries_of_lower_gram(by_user: csr_array) -> np.ndarray:
    """For each item, a bound on its entries of G up to the diagonal: each of its users adds their items up to it."""
    n_items = by_user.shape[1]
    up_to_here = np.arange(1, by_user.nnz + 1) - np.repeat(by_user.indptr[:-1], np.diff(by_user.indptr))
    return np.minimum(np.bincount(by_user.indices, up_to_here, n_items).astype(np.int64), np.arange(1, n_items + 1))
