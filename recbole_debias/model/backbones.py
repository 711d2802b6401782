"""Backbones turn ids into vectors, one for each cause that a method wants. Users and items share one table."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_debias.config import Config
from recbole_debias.errors import require_memory
from recbole_debias.kernels.dropout import dropout
from recbole_debias.kernels.graph import Graph, Propagation, propagate, propagate_torch

_LONE_ROWS_BORNE = 0.04  # LightGCN's usual weight decay serves up to this share of rows that are their item's only one.
_COPIES = 10  # Weights, gradient, Adam's state, the average, the best epoch and a graph layer or two.


class MF(nn.Module):
    """`graphs` marks, among the entries of `train`, the rows of one graph for all causes or of one for each."""

    decay_factor = 1.0  # On the weight decay that is derived from `decay_per_row`.

    def __init__(self, config: Config, train: sp.csr_array, causes: int, graphs: Sequence[np.ndarray]) -> None:
        super().__init__()
        n_users, n_items = train.shape
        self.shape = (causes, size := config["embedding_size"])
        require_memory(
            (n_users + n_items) * causes * size * 4 * _COPIES, "Training this model", "Lower embedding_size."
        )
        self.length = config["cosine_scale"] ** 0.5 if config["score"] == "cosine" else 0.0
        self.table = nn.Parameter(torch.empty(n_users + n_items, causes * size))
        self.lookup: Callable[[Tensor], Tensor] | None = None  # Our own Adam's, while it trains: no dense gradient.
        for side in self.table.data.split([n_users, n_items]):
            if config["init"] == "normal":
                side.normal_(0, config["init_scale"])
            else:
                bound = config["init_scale"] if config["init"] == "uniform" else (6 / (len(side) + size)) ** 0.5
                side.uniform_(-bound, bound)

    def forward(self, nodes: Tensor | None = None, predicted: Tensor | None = None) -> Tensor:
        """`[nodes, causes, d]` for distinct nodes, or for all. `predicted` are the training rows of this step."""
        if nodes is None:
            return self._finish(self.table)
        return self._finish(self.lookup(nodes) if self.lookup else self.table.index_select(0, nodes))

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

    def __init__(self, config: Config, train: sp.csr_array, causes: int, graphs: Sequence[np.ndarray]) -> None:
        super().__init__(config, train, causes, graphs)
        self.depth, self.dropout, self.n_graphs = config["n_layers"], config["layer_dropout"], len(graphs)
        # An item's only row can be learned by heart, and the graph passes what was so learned on to its user.
        lone_share = np.count_nonzero(np.bincount(train.indices) == 1) / train.nnz
        self.decay_factor = max(1.0, lone_share / _LONE_ROWS_BORNE)
        self.is_coarse, device = config["bfloat16_layers"], config["device"]
        links, places = _links(train, graphs, config["self_loops"])
        self.graph = Graph(links, device)
        self.places = torch.from_numpy(places).to(device) if config["hide_batch"] else None
        # The adjacency is R^-1 (D^-1 A) R with R = D^-(1-a), so each of its powers is one of the neighbours' mean.
        self.r = self.graph.degrees ** (config["graph_exponent"] - 1)
        # The mean over layers is folded into the weight that each row of the table enters with.
        shares = np.repeat([config["user_share"], 1], np.multiply(train.shape, len(graphs))) / (self.depth + 1)
        self.shares = torch.from_numpy(shares).float().to(device)

    def _product(self, predicted: Tensor | None) -> Propagation:
        """The adjacency. A row that is in it while it is predicted is easy, and teaches little about new rows."""
        hidden = None
        if predicted is not None and self.places is not None:
            hidden = self.places.index_select(0, predicted).flatten().long()
        kept = self.graph.kept_entries(hidden)
        return Propagation(self.graph, kept, depth=1, layer_weight=0.0, input_scales=self.r, output_scales=1 / self.r)

    def _propagate(self, vectors: Tensor, rows: Tensor, propagation: Propagation) -> Tensor:
        return (propagate if self.training and self.is_coarse else propagate_torch)(vectors, rows, propagation)

    def _rows(self, nodes: Tensor | None) -> Tensor:
        """Of g graphs, node n of graph c is row g n + c."""
        rows = self.graph.nodes
        return rows if nodes is None else rows.view(-1, self.n_graphs).index_select(0, nodes).flatten()

    def forward(self, nodes: Tensor | None = None, predicted: Tensor | None = None) -> Tensor:
        if self.training and self.dropout:
            return self._finish(functools.reduce(torch.add, self._each_layer(nodes, predicted)))
        adjacency = self._product(predicted)
        powers = adjacency._replace(depth=self.depth, layer_weight=1.0, input_scales=self.r * self.shares)
        vectors = self._propagate(self.table.view(len(self.r), -1), self._rows(nodes), powers)
        return self._finish(vectors.view(-1, self.table.shape[1]))

    def _each_layer(self, nodes: Tensor | None, predicted: Tensor | None) -> list[Tensor]:
        product, rows = self._product(predicted), self._rows(nodes)
        layers = [self.table.view(len(self.r), -1) * self.shares[:, None]]
        for _ in range(self.depth):
            layer = self._propagate(layers[-1], self.graph.nodes, product)
            layers.append(dropout(layer, self.dropout, self.training))
        return [layer.index_select(0, rows).view(-1, self.table.shape[1]) for layer in layers]

    def layers(self, nodes: Tensor, predicted: Tensor | None = None) -> Tensor:
        layers = torch.stack(self._each_layer(nodes, predicted))
        scale = len(layers) * (self._to_length(layers.sum(0)) if self.length else 1)
        return (layers * scale).unflatten(2, self.shape)


def _links(train: sp.csr_array, graphs: Sequence[np.ndarray], self_loops: bool) -> tuple[sp.csr_array, np.ndarray]:
    """The graphs as one matrix, and the places of each training row's two entries in it."""
    count, size = len(graphs), len(graphs) * sum(train.shape)
    graph = np.argmax(graphs, axis=0).astype(np.int32)
    user = count * np.repeat(np.arange(train.shape[0], dtype=np.int32), np.diff(train.indptr)) + graph
    item = count * (train.indices + np.int32(train.shape[0])) + graph
    loops = np.arange(size * self_loops, dtype=np.int32)
    ends = np.r_[user, item, loops], np.r_[item, user, loops]
    matrix = sp.csr_array((np.arange(len(ends[0]), dtype=np.int32), ends), shape=(size, size))
    places = np.empty(matrix.nnz, np.int32)
    places[matrix.data] = np.arange(matrix.nnz)
    return matrix, places[: 2 * train.nnz].reshape(2, -1).T.copy()


BACKBONES = {"MF": MF, "LightGCN": LightGCN}
