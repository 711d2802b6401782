"""LightGCN: He et al., SIGIR 2020.

A node's vector is the mean of the table and its first products with the adjacency `D^-a A D^-(1-a)`.
The paper has a = 0.5, keeps a step's own rows in the graph, and counts a user's own vector in full.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.kernels.dropout import dropout
from recbole_debias.kernels.graph import Graph, Propagation, propagate, propagate_torch
from recbole_debias.model.backbones.base import Backbone, Perturb

_LONE_ROWS_BORNE = 0.04  # The usual weight decay serves up to this share of rows that are their item's only one.


class LightGCN(Backbone):
    """All graphs are propagated as one. Of g graphs, node n of graph c is vertex g n + c."""

    recipe = "LightGCN"
    uses_graphs = True
    first_layer = 0  # Of those in the mean. Layer 0 is the table.

    def setup(self, train: csr_array, graphs: Sequence[np.ndarray]) -> None:
        settings = self.settings
        self.n_graphs = len(graphs)
        # An item's only row can be learned by heart, and the graph passes what was so learned on to its user.
        lone_share = np.count_nonzero(np.bincount(train.indices) == 1) / train.nnz
        self.decay_factor = max(1.0, lone_share / _LONE_ROWS_BORNE)
        links, places = _links(train, graphs, settings.self_loops)
        self.graph = Graph(links, self.device)
        self.places = torch.from_numpy(places).to(self.device) if settings.hide_batch else None
        # The adjacency is R^-1 (D^-1 A) R with R = D^-(1-a), so each of its powers is one of the neighbours' mean.
        self.r = self.graph.degrees ** (settings.graph_exponent - 1)
        shares = np.repeat([settings.user_share, 1], np.multiply(train.shape, self.n_graphs))
        self.shares = torch.from_numpy(shares).float().to(self.device)  # The weight that each row enters with.

    def leave_out_table(self) -> None:
        self.first_layer = min(1, self.settings.n_layers)

    def encode(self, nodes: Tensor | None, predicted: Tensor | None) -> Tensor:
        if self.first_layer or (self.training and self.settings.layer_dropout):
            return _mean(self._each_layer(nodes, predicted))
        adjacency, depth = self._adjacency(predicted), self.settings.n_layers
        mean_of_powers = adjacency._replace(
            depth=depth, layer_weight=1.0, input_scales=self.r * (self.shares / (depth + 1))
        )
        vectors = self._propagate(self.table.view(len(self.r), -1), self._vertices(nodes), mean_of_powers)
        return vectors.view(-1, self.table.shape[1])

    def layers(self, nodes: Tensor, predicted: Tensor | None = None) -> Tensor:
        layers = torch.stack(self._each_layer(nodes, predicted), 1)
        if self._length:
            layers = layers * (self._length / layers.mean(1, keepdim=True).norm(dim=2, keepdim=True).clamp(min=1e-6))
        return layers.transpose(0, 1).unflatten(2, (self.causes, self.size))

    def noisy_output_and_first_layer(self, nodes: Tensor, predicted: Tensor | None, perturb: Perturb) -> list[Tensor]:
        layers = self._each_layer(nodes, predicted, perturb)
        return [self._finished(_mean(layers)), self._finished(layers[0])]

    def views(self, nodes: Tensor, predicted: Tensor | None, perturbs: Sequence[Perturb]) -> list[Tensor]:
        """Noise is only added and propagation is linear, so all views share the plain pass's gradient."""
        plain = self.encode(nodes, predicted)
        with torch.no_grad():
            shifts = [_mean(self._each_layer(nodes, predicted, perturb)) - plain for perturb in perturbs]
        return [self._finished(view) for view in (plain, *(plain + shift for shift in shifts))]

    def _each_layer(
        self, nodes: Tensor | None, predicted: Tensor | None, perturb: Perturb | None = None
    ) -> list[Tensor]:
        """The nodes' vectors on each layer that is in the mean. Only the last layer needs no other nodes."""
        adjacency, vertices, depth = self._adjacency(predicted), self._vertices(nodes), self.settings.n_layers
        layer, layers = self.table.view(len(self.r), -1), []
        if not self.first_layer:
            layers.append(layer.index_select(0, vertices) * self.shares.index_select(0, vertices)[:, None])
        for number in range(1, depth + 1):
            step = adjacency._replace(input_scales=self.r * self.shares) if number == 1 else adjacency
            layer = self._propagate(layer, vertices if number == depth else self.graph.nodes, step)
            layer = dropout(perturb(layer) if perturb else layer, self.settings.layer_dropout, self.training)
            layers.append(layer if number == depth else layer.index_select(0, vertices))
        return [layer.view(-1, self.table.shape[1]) for layer in layers]

    def _adjacency(self, predicted: Tensor | None) -> Propagation:
        """A row that is in the graph while it is predicted is easy, and teaches little about new rows."""
        hidden = None
        if predicted is not None and self.places is not None:
            hidden = self.places.index_select(0, predicted).flatten().long()
        links = self.graph.without(hidden)
        return Propagation(self.graph, links, depth=1, layer_weight=0.0, input_scales=self.r, output_scales=1 / self.r)

    def _propagate(self, vectors: Tensor, wanted: Tensor, propagation: Propagation) -> Tensor:
        if self.training and self.settings.bfloat16_layers:
            return propagate(vectors, wanted, propagation)
        return propagate_torch(vectors, wanted, propagation)

    def _vertices(self, nodes: Tensor | None) -> Tensor:
        if nodes is None:
            return self.graph.nodes
        return self.graph.nodes.view(-1, self.n_graphs).index_select(0, nodes).flatten()


def _mean(layers: list[Tensor]) -> Tensor:
    return functools.reduce(torch.add, layers) / len(layers)


def _links(train: csr_array, graphs: Sequence[np.ndarray], self_loops: bool) -> tuple[csr_array, np.ndarray]:
    """The graphs as one matrix, and the places `[rows, 2]` of each training row's two entries in it."""
    n_users, n_graphs = train.shape[0], len(graphs)
    n_vertices = n_graphs * sum(train.shape)
    graph = np.argmax(graphs, axis=0).astype(np.int32)
    user = n_graphs * np.repeat(np.arange(n_users, dtype=np.int32), np.diff(train.indptr)) + graph
    item = n_graphs * (train.indices + np.int32(n_users)) + graph
    loops = np.arange(n_vertices if self_loops else 0, dtype=np.int32)
    sources, targets = np.r_[user, item, loops], np.r_[item, user, loops]
    # Each entry holds its own number, which tells where sorting has put it.
    matrix = csr_array((np.arange(len(sources), dtype=np.int32), (sources, targets)), shape=(n_vertices, n_vertices))
    places = np.empty(matrix.nnz, np.int32)
    places[matrix.data] = np.arange(matrix.nnz)
    return matrix, places[: 2 * train.nnz].reshape(2, -1).T.copy()
