"""Means over the neighbours in an undirected graph, many layers deep."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, threads
from recbole_debias.kernels.sparse import SparseMatrix
from recbole_debias.kernels.strips import WIDTH, add_scaled, prefetch, read, write, zeros

_AHEAD = 24  # Neighbours between the one that is prefetched and the one that is added.
_ENTRIES_A_PIECE = 2**13


class Graph:
    def __init__(self, links: csr_array, device: torch.device) -> None:
        """`links` must be symmetric. Its values are not used."""
        self.starts, self.neighbours = links.indptr.astype(np.int32), links.indices.astype(np.int32, copy=False)
        self.degrees = torch.from_numpy(np.diff(self.starts)).clamp(min=1).float().to(device)
        self.nodes = torch.arange(len(self.degrees), device=device)

    @cached_property
    def matrix(self) -> SparseMatrix:
        entries = np.ones(len(self.neighbours), np.float32), self.neighbours, self.starts
        return SparseMatrix(csr_array(entries, shape=(len(self.nodes),) * 2), self.nodes.device)

    def kept_entries(self, hidden: Tensor | None) -> Tensor:
        """For each entry, is it kept. Both entries of a link must be hidden, or neither."""
        kept = torch.ones(len(self.neighbours), dtype=torch.bool, device=self.nodes.device)
        return kept if hidden is None else kept.index_fill_(0, hidden, False)


class Propagation(NamedTuple):
    """A polynomial of the mean over neighbours, between two scalings of the nodes."""

    graph: Graph
    kept: Tensor
    depth: int
    layer_weight: float
    input_scales: Tensor
    output_scales: Tensor


def propagate(vectors: Tensor, nodes: Tensor, propagation: Propagation) -> Tensor:
    """The rows of some distinct `nodes` in the product of `propagation` with the vectors of all.

    On a CPU the time goes into reading scattered rows, so the start and each layer but the last are kept in bfloat16.
    """
    return (
        _Propagate.apply(vectors, nodes, propagation)
        if vectors.is_cpu and propagation.depth
        else propagate_torch(vectors, nodes, propagation)
    )


def propagate_torch(vectors: Tensor, nodes: Tensor, propagation: Propagation) -> Tensor:
    links = propagation.graph.matrix.with_values(propagation.kept.float())
    layer = start = vectors * propagation.input_scales[:, None]
    for _ in range(propagation.depth):
        layer = (links @ layer).div_(propagation.graph.degrees[:, None]).add_(start, alpha=propagation.layer_weight)
    layer.mul_(propagation.output_scales[:, None])
    return layer if nodes is propagation.graph.nodes else layer.index_select(0, nodes)


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, nodes: Tensor, propagation: Propagation) -> Tensor:
        ctx.nodes, ctx.propagation = nodes, propagation
        return _horner(vectors, propagation.graph.nodes, nodes, propagation)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        """The transpose of B is D B D^-1."""
        propagation, graph = ctx.propagation, ctx.propagation.graph
        transposed = propagation._replace(
            input_scales=propagation.output_scales / graph.degrees,
            output_scales=propagation.input_scales * graph.degrees,
        )
        return _horner(upstream, ctx.nodes, graph.nodes, transposed), None, None


def _horner(vectors: Tensor, given: Tensor, wanted: Tensor, propagation: Propagation) -> Tensor:
    """`vectors` belong to the `given` nodes; those of the others are 0, and are never read."""
    graph, size, workers = propagation.graph, vectors.shape[1], threads()
    shape = len(graph.nodes), -(-size // WIDTH) * WIDTH
    layer = start = torch.empty(shape, dtype=torch.int16).numpy()
    is_set = is_given = np.zeros(len(start), bool)
    _place(array(vectors), array(given), array(propagation.input_scales), start, is_given)
    links, result = (graph.starts, graph.neighbours, array(propagation.kept)), torch.empty(len(wanted), size)
    scratch = np.empty((workers, 2, _ENTRIES_A_PIECE + len(start) + _AHEAD), np.uint32)
    for left in reversed(range(propagation.depth)):
        rows, scales = map(
            array,
            (graph.nodes, torch.ones_like(propagation.output_scales)) if left else (wanted, propagation.output_scales),
        )
        following = torch.empty(shape if left else (0, 0), dtype=torch.int16).numpy()
        _layer(
            *links,
            layer,
            is_set,
            propagation.layer_weight,
            start,
            is_given,
            rows,
            scales,
            following,
            result.numpy(),
            scratch,
        )
        layer, is_set = following, np.ones_like(is_set)
    return result


@parallel
def _place(vectors: np.ndarray, rows: np.ndarray, scales: np.ndarray, table: np.ndarray, is_set: np.ndarray) -> None:
    for n in prange(len(rows)):
        is_set[rows[n]] = True
        for d in range(0, vectors.shape[1], WIDTH):
            write(table, rows[n], d, add_scaled(zeros(), scales[rows[n]], read(vectors, n, d)))


@parallel
def _layer(
    starts: np.ndarray,
    neighbours: np.ndarray,
    kept: np.ndarray,
    layer: np.ndarray,
    is_set: np.ndarray,
    layer_weight: float,
    start: np.ndarray,
    is_given: np.ndarray,
    rows: np.ndarray,
    scales: np.ndarray,
    following: np.ndarray,
    result: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`scales (layer_weight start + B layer)` for some rows, into `following` or, if that is empty, into `result`."""
    size, workers = layer.shape[1], len(scratch)
    for worker in prange(workers):
        sources, ends = scratch[worker, 0], scratch[worker, 1]
        piece = last = ends[0] = 0
        while last < len(rows):  # Users and items cost differently, so the workers take small pieces in turn.
            first, entries, piece = last, 0, piece + 1
            while last < len(rows) and entries < _ENTRIES_A_PIECE:
                entries += 1 + starts[rows[last] + 1] - starts[rows[last]]
                last += 1
            if piece % workers != worker:
                continue
            # Listing the neighbours that count first, without a branch, lets the sums prefetch just those.
            count = np.uint64(0)
            for n in range(first, last):
                for entry in range(np.uint64(starts[rows[n]]), np.uint64(starts[rows[n] + 1])):
                    sources[count] = neighbour = np.uint32(neighbours[entry])
                    count += np.uint64(kept[entry] & is_set[neighbour])
                ends[n - first + 1] = count
            for d in range(0, size, 2 * WIDTH):
                e = min(d + WIDTH, size - WIDTH)  # Two strips at a time; a lone last one is written over its twin.
                for n in range(first, last):
                    row, low, high = rows[n], zeros(), zeros()
                    share = scales[row] / np.float32(max(1, starts[row + 1] - starts[row]))
                    if is_given[row]:
                        low = add_scaled(low, layer_weight * scales[row], read(start, row, d))
                        high = add_scaled(high, layer_weight * scales[row], read(start, row, e))
                    for entry in range(np.uint64(ends[n - first]), np.uint64(ends[n - first + 1])):
                        prefetch(layer, sources[entry + np.uint64(_AHEAD)], d)
                        low = add_scaled(low, share, read(layer, sources[entry], d))
                        if e > d:
                            prefetch(layer, sources[entry + np.uint64(_AHEAD)], e)
                            high = add_scaled(high, share, read(layer, sources[entry], e))
                    if len(following):
                        write(following, n, e, high)
                        write(following, n, d, low)
                    else:
                        write(result, n, e, high)
                        write(result, n, d, low)
