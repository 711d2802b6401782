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
        self.neighbours = links.indices.astype(np.int32, copy=False)
        self.degrees = torch.from_numpy(np.diff(self.starts)).clamp(min=1).float().to(device)
        self.nodes = torch.arange(len(self.degrees), device=device)

    @cached_property
    def normalised(self) -> SparseMatrix:
        """The symmetric matrix `D^-1/2 A D^-1/2`, `[nodes, nodes]`."""
        scales = self.degrees.rsqrt().cpu().numpy()
        values = np.repeat(scales, np.diff(self.starts))
        values *= scales[self.neighbours]
        matrix = csr_array((values, self.neighbours, self.starts), shape=(len(scales), len(scales)))
        return SparseMatrix(matrix, self.nodes.device)

    def kept_entries(self, hidden: Tensor | None) -> Tensor:
        """A mask, `[entries]`, that is false at the `hidden` places. Hide both entries of a link, or neither."""
        kept = torch.ones(len(self.neighbours), dtype=torch.bool, device=self.nodes.device)
        return kept if hidden is None else kept.index_fill_(0, hidden, False)


class Propagation(NamedTuple):
    """The matrix `diag(output_scales) (layer_weight (I + B + ... + B^(depth - 1)) + B^depth) diag(input_scales)`.

    `B = D^-1 A` is the mean over neighbours. A has only the kept entries, while D counts the hidden ones too.
    """

    graph: Graph
    kept: Tensor  # From `Graph.kept_entries`.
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
    matrix = graph.normalised.with_values(graph.normalised.values * propagation.kept, is_symmetric=True)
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


class _Links(NamedTuple):
    """A graph's entries, as the kernels take them."""

    starts: np.ndarray  # [nodes + 1]
    neighbours: np.ndarray  # [entries]
    kept: np.ndarray  # [entries]


class _Layer(NamedTuple):
    """A vector for each node. One that is not set counts as zero, and is never read."""

    vectors: np.ndarray  # bfloat16, [nodes, size rounded up to whole strips]
    is_set: np.ndarray  # [nodes]


def _propagate_compiled(vectors: Tensor, propagation: Propagation, *, given: Tensor, wanted: Tensor) -> Tensor:
    """The `wanted` rows of the product, `[wanted, size]`. `vectors` are those of the `given` nodes; the rest are 0."""
    graph, size = propagation.graph, vectors.shape[1]
    n_nodes = len(graph.nodes)
    links = _Links(graph.starts, graph.neighbours, array(propagation.kept))
    inputs = _Layer(_bfloat16_table(n_nodes, size), np.zeros(n_nodes, bool))
    _place(array(vectors), array(given), array(propagation.input_scales), inputs.vectors, inputs.is_set)

    def fill(output: np.ndarray, previous: _Layer, rows: Tensor, scales: Tensor) -> None:
        _next_layer(links, previous, inputs, propagation.layer_weight, array(rows), array(scales), output, threads())

    # Horner's rule: each layer is `layer_weight * inputs + B @ previous`. Only the last needs no more than some rows.
    previous = inputs
    for _ in range(propagation.depth - 1):
        layer = _Layer(_bfloat16_table(n_nodes, size), np.ones(n_nodes, bool))
        fill(layer.vectors, previous, graph.nodes, torch.ones(n_nodes))
        previous = layer
    result = torch.empty(len(wanted), size)
    fill(result.numpy(), previous, wanted, propagation.output_scales)
    return result


def _bfloat16_table(n_rows: int, size: int) -> np.ndarray:
    """An unfilled table of whole strips. torch allocates it because torch aligns memory to cache lines."""
    return torch.empty(n_rows, math.ceil(size / WIDTH) * WIDTH, dtype=torch.int16).numpy()


@parallel
def _place(vectors: np.ndarray, rows: np.ndarray, scales: np.ndarray, table: np.ndarray, is_set: np.ndarray) -> None:
    """`table[rows] = scales[rows] * vectors`, and `is_set[rows] = True`."""
    for n in prange(len(rows)):
        row = rows[n]
        is_set[row] = True
        for column in range(0, vectors.shape[1], WIDTH):
            write(table, row, column, add_scaled(zeros(), scales[row], read(vectors, n, column)))


@parallel
def _next_layer(
    links: _Links,
    previous: _Layer,
    inputs: _Layer,
    input_weight: float,
    rows: np.ndarray,
    scales: np.ndarray,
    output: np.ndarray,
    workers: int,
) -> None:
    """Fill `output [rows, size]` with those rows of `scales * (input_weight * inputs + B @ previous)`."""
    for worker in prange(workers):
        _fill_pieces(links, previous, inputs, input_weight, rows, scales, output, np.int64(worker), workers)


@serial
def _fill_pieces(
    links: _Links,
    previous: _Layer,
    inputs: _Layer,
    input_weight: float,
    rows: np.ndarray,
    scales: np.ndarray,
    output: np.ndarray,
    worker: int,
    workers: int,
) -> None:
    """One worker's part of `_next_layer`. Users and items cost differently, so workers take small pieces in turn."""
    most_entries = _ENTRIES_A_PIECE + len(scales)  # A piece's last row may be linked to every node.
    sources = np.empty(most_entries + _NEIGHBOURS_AHEAD, np.uint32)
    bounds = np.empty(_ENTRIES_A_PIECE + 1, np.uint64)
    piece, start = 0, 0
    while start < len(rows):
        end = _end_of_piece(links.starts, rows, start)
        if piece % workers == worker:
            _list_sources(links, previous.is_set, rows[start:end], sources, bounds)
            _sum_sources(
                links, previous, inputs, input_weight, rows[start:end], scales, sources, bounds, output[start:end]
            )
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
def _list_sources(links: _Links, is_set: np.ndarray, rows: np.ndarray, sources: np.ndarray, bounds: np.ndarray) -> None:
    """List the kept and set neighbours of `rows[n]` in `sources[bounds[n] : bounds[n + 1]]`.

    Listing them first lets the sums prefetch just those. Indices are unsigned, which spares a check for negative ones.
    """
    starts, neighbours, kept = links
    count = np.uint64(0)
    bounds[0] = count
    for n in range(len(rows)):
        for entry in range(np.uint64(starts[rows[n]]), np.uint64(starts[rows[n] + 1])):
            # Without a branch, which would often be mispredicted: a neighbour that does not count is written over.
            neighbour = np.uint32(neighbours[entry])
            sources[count] = neighbour
            count += np.uint64(kept[entry] & is_set[neighbour])
        bounds[n + 1] = count


@serial
def _sum_sources(
    links: _Links,
    previous: _Layer,
    inputs: _Layer,
    input_weight: float,
    rows: np.ndarray,
    scales: np.ndarray,
    sources: np.ndarray,
    bounds: np.ndarray,
    output: np.ndarray,
) -> None:
    """Fill `output` for one piece of rows, whose neighbours `_list_sources` has listed."""
    table = previous.vectors
    size = table.shape[1]
    # Two strips are summed at a time. A lone last strip is both of them, and `left` is written over `right`.
    for left_column in range(0, size, 2 * WIDTH):
        right_column = min(left_column + WIDTH, size - WIDTH)
        for n in range(len(rows)):
            row = rows[n]
            left, right = zeros(), zeros()
            if inputs.is_set[row]:
                left = add_scaled(left, input_weight * scales[row], read(inputs.vectors, row, left_column))
                right = add_scaled(right, input_weight * scales[row], read(inputs.vectors, row, right_column))
            degree = max(1, links.starts[row + 1] - links.starts[row])
            weight = scales[row] / np.float32(degree)
            for entry in range(bounds[n], bounds[n + 1]):
                coming = sources[entry + np.uint64(_NEIGHBOURS_AHEAD)]
                prefetch(table, coming, left_column)
                left = add_scaled(left, weight, read(table, sources[entry], left_column))
                if right_column > left_column:
                    prefetch(table, coming, right_column)
                    right = add_scaled(right, weight, read(table, sources[entry], right_column))
            write(output, n, right_column, right)
            write(output, n, left_column, left)
