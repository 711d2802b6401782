"""Means over the neighbours in an undirected graph, many layers deep."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, serial, takes_fast_path, threads
from recbole_debias.kernels.sparse import SparseMatrix
from recbole_debias.kernels.strips import WIDTH, add_scaled, prefetch, read, write, zeros

_NEIGHBOURS_AHEAD = 24  # Between the neighbour that is prefetched and the one that is added.
_ENTRIES_A_PIECE = 2**13


class Graph:
    """An undirected graph. A link has two entries, one in the row of each of its ends.

    Args:
        links: The adjacency matrix A, `[nodes, nodes]`, which must be symmetric. Its values are not used.
        device: Where the graph is used.

    Attributes:
        nodes: The numbers of all nodes, `[nodes]`.
        degrees: The diagonal of D: each node's number of neighbours, but at least 1, `[nodes]`.
    """

    def __init__(self, links: csr_array, device: torch.device) -> None:
        self.starts = links.indptr.astype(np.int32)
        self.neighbours = torch.from_numpy(links.indices.astype(np.int32, copy=False)).to(device)
        self.degrees = torch.from_numpy(np.diff(self.starts)).clamp(min=1).float().to(device)
        self.nodes = torch.arange(len(self.degrees), device=device)

    @cached_property
    def normalised(self) -> SparseMatrix:
        """The symmetric matrix `D^-1/2 A D^-1/2`, `[nodes, nodes]`."""
        scales = self.degrees.rsqrt().cpu().numpy()
        values, neighbours = np.repeat(scales, np.diff(self.starts)), self.neighbours.cpu().numpy()
        values *= scales[neighbours]
        matrix = csr_array((values, neighbours, self.starts), shape=(len(scales), len(scales)))
        return SparseMatrix(matrix, self.nodes.device)

    def without(self, hidden: Tensor | None) -> Tensor:
        """Each entry's neighbour, `[entries]`. At the `hidden` places it is `len(nodes)`, which stands for none.

        Hide both entries of a link, or neither.
        """
        return self.neighbours if hidden is None else self.neighbours.index_fill(0, hidden, len(self.nodes))


class Propagation(NamedTuple):
    """The matrix `diag(output_scales) (layer_weight (I + B + ... + B^(depth - 1)) + B^depth) diag(input_scales)`.

    `B = D^-1 A` is the mean over neighbours. A lacks the hidden entries, while D counts them too.
    """

    graph: Graph
    neighbours: Tensor  # From `Graph.without`.
    depth: int
    layer_weight: float  # 1 sums all layers, and 0 gives the last alone.
    input_scales: Tensor  # [nodes]
    output_scales: Tensor  # [nodes]


def propagate(vectors: Tensor, nodes: Tensor, propagation: Propagation) -> Tensor:
    """Some rows of `propagation @ vectors`, with a gradient for the vectors.

    On a CPU the time goes into reading scattered rows, so the input and each layer but the last are kept in bfloat16.

    Args:
        vectors: Those of all nodes, `[nodes, size]`.
        nodes: The distinct nodes whose rows are wanted, `[wanted]`.
        propagation: The matrix.

    Returns:
        The rows, `[wanted, size]`.
    """
    if takes_fast_path(vectors) and propagation.depth > 0:
        return _Propagate.apply(vectors, nodes, propagation)
    return propagate_torch(vectors, nodes, propagation)


def propagate_torch(vectors: Tensor, nodes: Tensor, propagation: Propagation) -> Tensor:
    """`propagate` in plain torch, and in float32 throughout."""
    # B^k = D^-1/2 S^k D^1/2 with S = D^-1/2 A D^-1/2. S is symmetric, so the gradient needs no transpose.
    graph = propagation.graph
    root_degrees = graph.degrees.sqrt()
    is_kept = propagation.neighbours < len(graph.nodes)
    matrix = graph.normalised.with_values(graph.normalised.values * is_kept, is_symmetric=True)
    inputs = vectors * (propagation.input_scales * root_degrees)[:, None]
    outputs = matrix.power_sum(inputs, propagation.depth, lower_weight=propagation.layer_weight)
    outputs.mul_((propagation.output_scales / root_degrees)[:, None])
    return outputs if nodes is graph.nodes else outputs.index_select(0, nodes)


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, nodes: Tensor, propagation: Propagation) -> Tensor:
        ctx.nodes, ctx.propagation = nodes, propagation
        return _propagate_compiled(vectors, propagation, given=propagation.graph.nodes, wanted=nodes)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        # The transpose of B is D B D^-1, so only the scales change.
        propagation, graph = ctx.propagation, ctx.propagation.graph
        transposed = propagation._replace(
            input_scales=propagation.output_scales / graph.degrees,
            output_scales=propagation.input_scales * graph.degrees,
        )
        return _propagate_compiled(upstream, transposed, given=ctx.nodes, wanted=graph.nodes), None, None


class _Layer(NamedTuple):
    """What a layer is made from: `scales * (input_weight * inputs + B @ previous)`."""

    starts: np.ndarray  # [nodes + 1]
    neighbours: np.ndarray  # [entries]
    previous: np.ndarray  # From `_bfloat16_table`.
    inputs: np.ndarray  # Likewise.
    input_weight: float
    scales: np.ndarray  # [nodes]


def _propagate_compiled(vectors: Tensor, propagation: Propagation, *, given: Tensor, wanted: Tensor) -> Tensor:
    """The `wanted` rows of the product, `[wanted, size]`. `vectors` are those of the `given` nodes; the rest are 0."""
    graph, size = propagation.graph, vectors.shape[1]
    n_nodes, neighbours = len(graph.nodes), array(propagation.neighbours).view(np.uint32)
    inputs = _bfloat16_table(n_nodes, size, n_unfilled=n_nodes if len(given) == n_nodes else 0)
    _place(array(vectors), array(given), array(propagation.input_scales), inputs)

    def fill(output: np.ndarray, previous: np.ndarray, rows: Tensor, scales: Tensor) -> None:
        layer = _Layer(graph.starts, neighbours, previous, inputs, propagation.layer_weight, array(scales))
        _fill(layer, array(rows), output, threads())

    # Horner's rule: each layer is `layer_weight * inputs + B @ previous`. Only the last needs no more than some rows.
    previous = inputs
    for _ in range(propagation.depth - 1):
        following = _bfloat16_table(n_nodes, size, n_unfilled=n_nodes)
        fill(following, previous, graph.nodes, torch.ones(n_nodes))
        previous = following
    result = torch.empty(len(wanted), size)
    fill(result.numpy(), previous, wanted, propagation.output_scales)
    return result


def _bfloat16_table(n_nodes: int, size: int, n_unfilled: int) -> np.ndarray:
    """Whole strips for each node, and for the hidden neighbour after them. It is 0 past its first `n_unfilled` rows."""
    table = torch.empty(n_nodes + 1, math.ceil(size / WIDTH) * WIDTH, dtype=torch.int16)  # Aligned to cache lines.
    table[n_unfilled:] = 0
    return table.numpy()


@parallel
def _place(vectors: np.ndarray, rows: np.ndarray, scales: np.ndarray, table: np.ndarray) -> None:
    """`table[rows] = scales[rows] * vectors`."""
    for n in prange(len(rows)):
        row = rows[n]
        for column in range(0, vectors.shape[1], WIDTH):
            write(table, row, column, add_scaled(zeros(), scales[row], read(vectors, n, column)))


@parallel
def _fill(layer: _Layer, rows: np.ndarray, output: np.ndarray, workers: int) -> None:
    """Fill `output [rows, size]` with those rows of the layer."""
    for worker in prange(workers):
        _fill_pieces(layer, rows, output, np.int64(worker), workers)


@serial
def _fill_pieces(layer: _Layer, rows: np.ndarray, output: np.ndarray, worker: int, workers: int) -> None:
    """One worker's part of `_fill`. Users and items cost differently, so workers take small pieces in turn."""
    piece, start = 0, 0
    while start < len(rows):
        end = _end_of_piece(layer.starts, rows, start)
        if piece % workers == worker:
            _fill_piece(layer, rows[start:end], output[start:end])
        piece, start = piece + 1, end


@serial
def _end_of_piece(starts: np.ndarray, rows: np.ndarray, start: int) -> int:
    """Where in `rows` the piece that begins at `start` ends. Each row counts as one entry more than it has."""
    end, entries = start, 0
    while end < len(rows) and entries < _ENTRIES_A_PIECE:
        entries += 1 + starts[rows[end] + 1] - starts[rows[end]]
        end += 1
    return end


@serial
def _fill_piece(layer: _Layer, rows: np.ndarray, output: np.ndarray) -> None:
    """Indices are unsigned, which spares a check for negative ones."""
    starts, neighbours, previous, inputs, input_weight, scales = layer
    size, last_entry = previous.shape[1], np.uint64(len(neighbours) - 1)
    # Two strips are summed at a time. A lone last strip is both of them, and `left` is written over `right`.
    for left_column in range(0, size, 2 * WIDTH):
        right_column = min(left_column + WIDTH, size - WIDTH)
        for n in range(len(rows)):
            row = np.uint64(rows[n])
            start, end = np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])
            left, right = zeros(), zeros()
            for entry in range(start, end):
                coming = neighbours[min(entry + np.uint64(_NEIGHBOURS_AHEAD), last_entry)]
                prefetch(previous, coming, left_column)
                left = add_scaled(left, 1, read(previous, neighbours[entry], left_column))
                if right_column > left_column:
                    prefetch(previous, coming, right_column)
                    right = add_scaled(right, 1, read(previous, neighbours[entry], right_column))
            weight, own_weight = scales[row] / max(np.float32(end - start), np.float32(1)), input_weight * scales[row]
            right = add_scaled(add_scaled(zeros(), weight, right), own_weight, read(inputs, row, right_column))
            left = add_scaled(add_scaled(zeros(), weight, left), own_weight, read(inputs, row, left_column))
            write(output, n, right_column, right)
            write(output, n, left_column, left)
