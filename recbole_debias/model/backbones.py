"""Backbones turn ids into vectors, one for each cause that a method wants. Users and items share one table."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_debias.config import Config
from recbole_debias.errors import require_memory
from recbole_debias.kernels.sparse import SparseMatrix

_COPIES = 10  # Weights, gradient, Adam's state, the average, the best epoch and a graph layer or two.


class MF(nn.Module):
    def __init__(self, config: Config, graphs: Sequence[sp.csr_array], causes: int) -> None:
        super().__init__()
        n_users, n_items = graphs[0].shape
        self.shape = (causes, size := config["embedding_size"])
        require_memory(
            (n_users + n_items) * causes * size * 4 * _COPIES, "Training this model", "Lower embedding_size."
        )
        self.table = nn.Parameter(torch.empty(n_users + n_items, causes * size))
        self.sparse_gradient = False  # Only our own Adam can take one, and it says so.
        for side in self.table.data.split([n_users, n_items]):
            if config["init"] == "normal":
                side.normal_(0, config["init_scale"])
            else:
                bound = config["init_scale"] if config["init"] == "uniform" else (6 / (len(side) + size)) ** 0.5
                side.uniform_(-bound, bound)

    def forward(self, nodes: Tensor | None = None) -> Tensor:
        """`[nodes, causes, d]`. The nodes are distinct; `None` means all."""
        return self._pick(self.table, nodes, self.sparse_gradient)

    def layers(self, nodes: Tensor) -> Tensor:
        """`[layers, nodes, causes, d]`, whose mean is `forward`."""
        return self(nodes)[None]

    def _pick(self, table: Tensor, nodes: Tensor | None, sparse: bool = False) -> Tensor:
        if nodes is not None:
            table = F.embedding(nodes, table, sparse=True) if sparse else table.index_select(0, nodes)
        return table.view(-1, *self.shape)


class LightGCN(MF):
    """He et al., SIGIR 2020: the mean of the table and its products with the adjacency `D^-a A D^-(1-a)`.

    The paper's a is 0.5. Given one graph for each cause, each cause moves over its own.
    """

    def __init__(self, config: Config, graphs: Sequence[sp.csr_array], causes: int) -> None:
        super().__init__(config, graphs, causes)
        self.depth, self.dropout, self.n_graphs = config["n_layers"], config["layer_dropout"], len(graphs)
        parts = [_adjacency(graph, config["graph_exponent"], config["self_loops"]) for graph in graphs]
        if len(parts) > 1:
            parts = [sum(sp.kron(part, np.diag(own), "csr") for part, own in zip(parts, np.eye(causes), strict=True))]
        self.adjacency = SparseMatrix(parts[0], config["device"])

    def _step(self, layer: Tensor) -> Tensor:
        return (self.adjacency @ layer.view(self.n_graphs * len(layer), -1)).view_as(layer)

    def forward(self, nodes: Tensor | None = None) -> Tensor:
        if self.training and self.dropout:
            return self.layers(nodes).mean(0)
        total = self.adjacency.power_sum(self.table.view(self.n_graphs * len(self.table), -1), self.depth)
        return self._pick(total.view_as(self.table), nodes) / (self.depth + 1)

    def layers(self, nodes: Tensor | None) -> Tensor:
        layers: list[Tensor] = [self.table]
        for _ in range(self.depth):
            layers.append(F.dropout(self._step(layers[-1]), self.dropout, self.training))
        return torch.stack([self._pick(layer, nodes) for layer in layers])


def _adjacency(graph: sp.csr_array, exponent: float, self_loops: bool) -> sp.csr_array:
    links = sp.block_array([[None, graph], [graph.T, None]], format="csr")
    if self_loops:
        links = (links + sp.eye_array(links.shape[0], dtype=np.float32)).tocsr()
    counts = np.diff(links.indptr)
    degree = np.maximum(counts, 1).astype(np.float32)
    links.data = np.repeat(degree**-exponent, counts) * (degree ** (exponent - 1))[links.indices]
    return links


BACKBONES = {"MF": MF, "LightGCN": LightGCN}
