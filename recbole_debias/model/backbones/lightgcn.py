"""LightGCN: He et al., SIGIR 2020.

A node's vector is the mean of the table and its first products with the adjacency `D^-a A D^-(1-a)`.
The paper has a = 0.5, keeps a step's own rows in the graph, and counts a user's own vector in full.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.kernels.dropout import dropout
from recbole_debias.kernels.graph import Graph, Propagation, propagate, propagate_torch
from recbole_debias.model.backbones.base import Backbone

_Perturb = Callable[[Tensor, float], Tensor]  # Takes a layer, and the factor that it is kept at.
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
        # The mean over layers is folded into the weight that each row of the table enters with.
        shares = np.repeat([settings.user_share, 1], np.multiply(train.shape, self.n_graphs)) / (settings.n_layers + 1)
        self.shares = torch.from_numpy(shares).float().to(self.device)

    def leave_out_table(self) -> None:
        """From now on, a node's vector is the mean of layers 1 to L, if there are any."""
        if self.settings.n_layers:
            self.first_layer = 1
            self.shares *= (self.settings.n_layers + 1) / self.settings.n_layers

    def encode(self, nodes: Tensor | None, predicted: Tensor | None) -> Tensor:
        if self.training and self.settings.layer_dropout:
            return self._of_nodes(functools.reduce(torch.add, self._each_layer(predicted)), nodes)
        adjacency = self._adjacency(predicted)
        first, with_shares = self.table.view(len(self.r), -1), adjacency._replace(input_scales=self.r * self.shares)
        if self.first_layer:
            first, with_shares = self._propagate(first, self.graph.nodes, with_shares), adjacency
        sum_of_powers = with_shares._replace(depth=self.settings.n_layers - self.first_layer, layer_weight=1.0)
        vectors = self._propagate(first, self._vertices(nodes), sum_of_powers)
        return vectors.view(-1, self.table.shape[1])

    def layers(self, nodes: Tensor, predicted: Tensor | None = None) -> Tensor:
        return self.noisy_layers(nodes, predicted, None)

    def noisy_layers(self, nodes: Tensor, predicted: Tensor | None, perturb: _Perturb | None) -> Tensor:
        """`layers`, with each propagated layer perturbed before the next is made from it."""
        layers = torch.stack([self._of_nodes(layer, nodes) for layer in self._each_layer(predicted, perturb)])
        scale = len(layers) * (self._scales_to_length(layers.sum(0)) if self._length else 1)
        return (layers * scale).unflatten(2, (self.causes, self.size))

    def views(self, nodes: Tensor, predicted: Tensor | None, perturbs: Sequence[_Perturb]) -> Tensor:
        """The plain vectors, and then the mean of `noisy_layers` for each perturbation: `[nodes, 1 + views, width]`.

        Noise is only added and propagation is linear, so all views have the plain pass's gradient, which is taken once.
        """
        plain = self.encode(nodes, predicted)
        views = [plain]
        for perturb in perturbs:
            with torch.no_grad():
                noisy = self._of_nodes(functools.reduce(torch.add, self._each_layer(predicted, perturb)), nodes)
            views.append(plain + (noisy - plain.detach()))
        return torch.stack([view * self._scales_to_length(view) if self._length else view for view in views], 1)

    def _each_layer(self, predicted: Tensor | None, perturb: _Perturb | None = None) -> list[Tensor]:
        """The vectors of all vertices on each layer, scaled so that their sum is the mean over layers."""
        adjacency = self._adjacency(predicted)
        layers = [self.table.view(len(self.r), -1) * self.shares[:, None]]
        for _ in range(self.settings.n_layers):
            layer = self._propagate(layers[-1], self.graph.nodes, adjacency)
            if perturb:
                layer = perturb(layer, 1 / (self.settings.n_layers + 1 - self.first_layer))
            layers.append(dropout(layer, self.settings.layer_dropout, self.training))
        return layers[self.first_layer :]

    def _adjacency(self, predicted: Tensor | None) -> Propagation:
        """A row that is in the graph while it is predicted is easy, and teaches little about new rows."""
        hidden = None
        if predicted is not None and self.places is not None:
            hidden = self.places.index_select(0, predicted).flatten().long()
        kept = self.graph.kept_entries(hidden)
        return Propagation(self.graph, kept, depth=1, layer_weight=0.0, input_scales=self.r, output_scales=1 / self.r)

    def _propagate(self, vectors: Tensor, wanted: Tensor, propagation: Propagation) -> Tensor:
        if self.training and self.settings.bfloat16_layers:
            return propagate(vectors, wanted, propagation)
        return propagate_torch(vectors, wanted, propagation)

    def _vertices(self, nodes: Tensor | None) -> Tensor:
        if nodes is None:
            return self.graph.nodes
        return self.graph.nodes.view(-1, self.n_graphs).index_select(0, nodes).flatten()

    def _of_nodes(self, layer: Tensor, nodes: Tensor | None) -> Tensor:
        return layer.index_select(0, self._vertices(nodes)).view(-1, self.table.shape[1])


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
