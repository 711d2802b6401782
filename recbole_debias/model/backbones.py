"""Backbones turn ids into vectors, one for each cause that a method wants. Users and items share one table."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_debias.config import Config
from recbole_debias.errors import require_memory
from recbole_debias.kernels.dropout import dropout
from recbole_debias.kernels.sparse import SparseMatrix
from recbole_debias.kernels.take_rows import take_rows

_COPIES = 10  # Weights, gradient, Adam's state, the average, the best epoch and a graph layer or two.


class MF(nn.Module):
    """`graphs` marks, among the entries of `train`, the rows of one graph for all causes or of one for each."""

    def __init__(self, config: Config, train: sp.csr_array, causes: int, graphs: Sequence[np.ndarray]) -> None:
        super().__init__()
        n_users, n_items = train.shape
        self.shape = (causes, size := config["embedding_size"])
        require_memory(
            (n_users + n_items) * causes * size * 4 * _COPIES, "Training this model", "Lower embedding_size."
        )
        self.length = config["cosine_scale"] ** 0.5 if config["score"] == "cosine" else 0.0
        self.table = nn.Parameter(torch.empty(n_users + n_items, causes * size))
        self.sparse_gradient = False  # Only our own Adam can take one, and it says so.
        for side in self.table.data.split([n_users, n_items]):
            if config["init"] == "normal":
                side.normal_(0, config["init_scale"])
            else:
                bound = config["init_scale"] if config["init"] == "uniform" else (6 / (len(side) + size)) ** 0.5
                side.uniform_(-bound, bound)

    def forward(self, nodes: Tensor | None = None, predicted: Tensor | None = None) -> Tensor:
        """`[nodes, causes, d]` for distinct nodes, or for all. `predicted` are the training rows of this step."""
        return self._finish(self.table if nodes is None else take_rows(self.table, nodes, self.sparse_gradient))

    def layers(self, nodes: Tensor, predicted: Tensor | None = None) -> Tensor:
        """`[layers, nodes, causes, d]`, whose mean is `forward`."""
        return self(nodes)[None]

    def _finish(self, vectors: Tensor) -> Tensor:
        """With all vectors at one length, their inner product is a multiple of their cosine."""
        return (vectors * self._to_length(vectors) if self.length else vectors).view(-1, *self.shape)

    def _to_length(self, vectors: Tensor) -> Tensor:
        return self.length * torch.rsqrt(torch.linalg.vecdot(vectors, vectors) + 1e-12)[:, None]


class LightGCN(MF):
    """He et al., SIGIR 2020: the mean of the table and its products with the adjacency `D^-a A D^-(1-a)`.

    The paper has a = 0.5, keeps a step's own rows in the graph, and counts a user's own vector in full.
    """

    shares: Tensor

    def __init__(self, config: Config, train: sp.csr_array, causes: int, graphs: Sequence[np.ndarray]) -> None:
        super().__init__(config, train, causes, graphs)
        self.depth, self.dropout, self.n_graphs = config["n_layers"], config["layer_dropout"], len(graphs)
        adjacency, links = _adjacency(train, graphs, config["graph_exponent"], config["self_loops"])
        self.adjacency = SparseMatrix(adjacency, config["device"])
        self.links = torch.from_numpy(links).to(config["device"]) if config["hide_batch"] else None
        # The mean over layers is folded into the weight that each row of the table enters with.
        shares = np.repeat([config["user_share"], 1], train.shape) / (self.depth + 1)
        self.register_buffer("shares", torch.from_numpy(shares).float()[:, None], persistent=False)

    def _graph(self, predicted: Tensor | None) -> SparseMatrix:
        """A row that is in the graph while it is predicted is easy to predict, and teaches little about new rows."""
        return (
            self.adjacency
            if predicted is None or self.links is None
            else self.adjacency.without(self.links[predicted].flatten())
        )

    def _start(self) -> Tensor:
        return (self.table * self.shares).view(self.n_graphs * len(self.table), -1)

    def _pick(self, layer: Tensor, nodes: Tensor | None) -> Tensor:
        return layer.view_as(self.table) if nodes is None else layer.view_as(self.table).index_select(0, nodes)

    def forward(self, nodes: Tensor | None = None, predicted: Tensor | None = None) -> Tensor:
        if self.training and self.dropout:
            return self._finish(self._pick(functools.reduce(torch.add, self._spread(predicted)), nodes))
        return self._finish(self._pick(self._graph(predicted).power_sum(self._start(), self.depth), nodes))

    def _spread(self, predicted: Tensor | None) -> list[Tensor]:
        graph, layers = self._graph(predicted), [self._start()]
        for _ in range(self.depth):
            layers.append(dropout(graph @ layers[-1], self.dropout, self.training))
        return layers

    def layers(self, nodes: Tensor, predicted: Tensor | None = None) -> Tensor:
        layers = torch.stack([self._pick(layer, nodes) for layer in self._spread(predicted)])
        return (layers * (len(layers) * (self._to_length(layers.sum(0)) if self.length else 1))).unflatten(
            2, self.shape
        )


def _adjacency(
    train: sp.csr_array, graphs: Sequence[np.ndarray], exponent: float, self_loops: bool
) -> tuple[sp.csr_array, np.ndarray]:
    """The matrix, and the places of each training row's two entries. Of g graphs, node n of graph c is row g n + c."""
    count, size = len(graphs), len(graphs) * sum(train.shape)
    graph = np.argmax(graphs, axis=0).astype(np.int32)
    user = count * np.repeat(np.arange(train.shape[0], dtype=np.int32), np.diff(train.indptr)) + graph
    item = count * (train.indices + np.int32(train.shape[0])) + graph
    loops = np.arange(size * self_loops, dtype=np.int32)
    ends = np.r_[user, item, loops], np.r_[item, user, loops]
    matrix = sp.csr_array((np.arange(len(ends[0]), dtype=np.int32), ends), shape=(size, size))
    places = np.empty(matrix.nnz, np.int64)
    places[matrix.data] = np.arange(matrix.nnz)
    counts = np.diff(matrix.indptr)
    degree = np.maximum(counts, 1).astype(np.float32)
    matrix.data = np.repeat(degree**-exponent, counts) * (degree ** (exponent - 1))[matrix.indices]
    return matrix, places[: 2 * train.nnz].reshape(2, -1).T.copy()


BACKBONES = {"MF": MF, "LightGCN": LightGCN}
