"""DCRec's two item-by-item graphs, built from training rows alone, and messages over them."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from recbole_debias.data.rows import Part, Rows
from recbole_debias.data.sequences import timelines
from recbole_debias.data.training_rows import TrainingRows
from recbole_debias.kernels.sparse import SparseMatrix
from recbole_debias.kernels.top_k import top_k

_CELLS_A_BLOCK = 2**22


def transitions(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The user and the two items of each pair of neighbouring training events, in both directions."""
    order, earlier = timelines(rows, rows.likes(Part.TRAIN))
    later = np.flatnonzero(earlier > 0)
    a, b = rows.item[order[later - 1]], rows.item[order[later]]
    return np.tile(rows.user[order[later]], 2), np.r_[a, b], np.r_[b, a]


def transition_graph(a: np.ndarray, b: np.ndarray, n: int) -> sp.csr_array:
    """D^-½ A D^-½ over n items, where A has 2 for each of the `transitions` from a to b, and 1 on its diagonal."""
    counts = sp.csr_array((np.full(len(a), 2.0), (a, b)), shape=(n, n)) + sp.eye_array(n)
    scale = sp.diags_array(counts.sum(1) ** -0.5)
    return sp.csr_array(scale @ counts @ scale)


def co_interaction_graph(rows: TrainingRows, k: int) -> sp.csr_array:
    """Each item with itself and the k items whose users are most like its own, by cosine; a row sums to 1."""
    n = rows.shape[1]
    units = sp.csr_array(rows.train @ sp.diags_array(np.maximum(rows.popularity, 1).astype(np.float32) ** -0.5))
    by_item, itself, step = units.T.tocsr(), sp.eye_array(n, format="csr"), max(1, _CELLS_A_BLOCK // n)
    neighbours_by_block, cosines_by_block = [], []
    for start in range(0, n, step):
        to_all = torch.from_numpy((by_item[start : start + step] @ units).toarray())
        nearest, their_cosines = top_k(to_all, itself, np.arange(start, start + len(to_all)), k)
        neighbours_by_block.append(nearest)
        cosines_by_block.append(their_cosines)
    neighbours, cosines = np.concatenate(neighbours_by_block), np.concatenate(cosines_by_block)
    linked = cosines > 0
    graph = sp.csr_array((cosines[linked], (linked.nonzero()[0], neighbours[linked])), shape=(n, n)) + itself
    return sp.csr_array(sp.diags_array(1 / graph.sum(1)) @ graph)


class ItemGraph:
    """Weighted edges a → b, held by target, so that any subset of them is only a new vector of values."""

    def __init__(self, weights: sp.csr_array, device: torch.device) -> None:
        incoming = weights.T.tocsr()
        incoming.sort_indices()
        self.n, self.matrix = incoming.shape[0], SparseMatrix(incoming, device)
        self.source = self.matrix.columns.long()
        self.target = torch.from_numpy(np.repeat(np.arange(self.n), np.diff(incoming.indptr))).to(device)
        self.is_loop = (self.source == self.target).float()
        self.whole = self.messages(torch.ones_like(self.is_loop))

    def places(self, a: np.ndarray, b: np.ndarray) -> Tensor:
        """Where each edge a → b is among the values."""
        wanted = torch.from_numpy(b.astype(np.int64) * self.n + a).to(self.source)
        return torch.searchsorted(self.target * self.n + self.source, wanted)

    def messages(self, kept: Tensor) -> Tensor:
        """P_ba = W_ab / sqrt(out(a) in(b)) over the kept edges and one more self-loop of weight 1, counting edges."""
        out, into = (kept.new_ones(self.n).index_add_(0, ends, kept).rsqrt() for ends in (self.source, self.target))
        return (
            (self.matrix.values * kept + self.is_loop)
            * out.index_select(0, self.source)
            * into.index_select(0, self.target)
        )

    def means(self, vectors: Tensor, edges: Tensor, items: Tensor) -> Tensor:
        """For each of `items`, the mean vector of its neighbours over `edges`; 0 if it has none."""
        sizes = edges.new_zeros(self.n).index_add_(0, self.target, edges).clamp(min=1)
        return (self.matrix.with_values(edges) @ vectors).index_select(0, items) / sizes[items, None]
