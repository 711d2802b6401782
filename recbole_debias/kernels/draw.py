"""Weighted draws of unseen items, for a whole epoch at once."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.kernels.runtime import parallel, prange, serial, threads
from recbole_debias.kernels.unseen import UnseenWeights

TRIES = 32  # Rejected draws before the exact, slower draw takes over.


class SamplingTable(NamedTuple):
    """The real items in a fixed order. A positive item's negatives come from a prefix and a suffix of that order."""

    order: np.ndarray
    edges: np.ndarray  # Running total of the weights: place n covers edges[n] to edges[n + 1].
    prefix_end: np.ndarray  # By item id, as are the next two.
    suffix_start: np.ndarray
    prefix_chance: np.ndarray


def draw(
    table: SamplingTable, positives: csr_array, seen: csr_array, count: int, seed: int, device: torch.device
) -> Tensor:
    """``count`` negatives for each entry of ``positives``, in its order.

    If the user has seen all of a positive's candidates, any unseen item serves; if there is none, the result is 0.
    """
    if device.type != "cpu":
        return draw_torch(table, positives, seen, count, seed, device)
    negatives = np.zeros((positives.nnz, count), np.int32)
    # Where to start looking for each of many equal steps of weight: a draw then takes a step or two.
    guide = np.searchsorted(table.edges, np.linspace(0, table.edges[-1], 4 * len(table.order) + 1), side="left") - 1
    rows = (positives.indptr, positives.indices, seen.indptr, seen.indices)
    _draw(*table, guide.clip(0).astype(np.int32), *rows, np.uint64(seed), threads(), negatives)
    missing = np.flatnonzero(negatives == 0)
    negatives.flat[missing] = _draw_exactly(table, positives, seen, missing // count, seed)
    return torch.from_numpy(negatives)


def draw_torch(
    table: SamplingTable, positives: csr_array, seen: csr_array, count: int, seed: int, device: torch.device
) -> Tensor:
    def on_device(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(device)

    def pairs(matrix: csr_array) -> tuple[Tensor, Tensor]:
        return torch.repeat_interleave(on_device(np.diff(matrix.indptr)).long()), on_device(matrix.indices).long()

    def is_seen(users: Tensor, items: Tensor) -> Tensor:
        keys = users * n_items + items
        return seen_keys[torch.searchsorted(seen_keys, keys).clamp(max=len(seen_keys) - 1)] == keys

    generator = torch.Generator(device).manual_seed(seed)
    order, edges, prefix_end, suffix_start, prefix_chance = map(on_device, table)
    n_items = seen.shape[1]
    seen_users, seen_items = pairs(seen)
    seen_keys = seen_users * n_items + seen_items
    users, items = (ids.repeat_interleave(count) for ids in pairs(positives))
    negatives = torch.zeros_like(items)
    pending = on_device(np.diff(seen.indptr) < len(order))[users].nonzero()[:, 0]
    for _ in range(TRIES):
        item = items[pending]
        side, spot = torch.rand(2, len(pending), generator=generator, device=device, dtype=torch.float64)
        in_suffix = torch.lerp(edges[suffix_start[item]], edges[-1], spot)
        point = torch.where(side < prefix_chance[item], spot * edges[prefix_end[item]], in_suffix)
        drawn = order[(torch.searchsorted(edges, point, right=True) - 1).clamp(max=len(order) - 1)].long()
        negatives[pending] = drawn
        pending = pending[is_seen(users[pending], drawn)]
        if not len(pending):
            break
    negatives[pending] = on_device(_draw_exactly(table, positives, seen, pending.cpu().numpy() // count, seed))
    return negatives.view(-1, count).int()


def _draw_exactly(
    table: SamplingTable, positives: csr_array, seen: csr_array, entries: np.ndarray, seed: int
) -> np.ndarray:
    """A negative for each of some ascending entries of `positives`, for users who have seen most of the weight."""
    negatives = np.zeros(len(entries), np.int64)
    if not len(entries):
        return negatives
    place_of = np.zeros(seen.shape[1], np.int64)
    place_of[table.order] = np.arange(len(table.order))
    spots = np.random.default_rng(seed).random(len(entries))
    bounds = np.searchsorted(entries, positives.indptr)
    for user in np.flatnonzero(np.diff(bounds)):
        seen_items = seen.indices[seen.indptr[user] : seen.indptr[user + 1]]
        if len(seen_items) < len(table.order):
            own = slice(bounds[user], bounds[user + 1])
            items = positives.indices[entries[own]]
            unseen = UnseenWeights(table.edges, np.sort(place_of[seen_items]))
            negatives[own] = table.order[
                unseen.draw_outside(table.prefix_end[items], table.suffix_start[items], spots[own])
            ]
    return negatives


@serial
def _mix(state: np.uint64) -> np.uint64:
    """SplitMix64's output function. Each row seeds its own stream, whichever thread runs it."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@parallel
def _draw(
    order: np.ndarray,
    edges: np.ndarray,
    prefix_end: np.ndarray,
    suffix_start: np.ndarray,
    prefix_chance: np.ndarray,
    guide: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    seen_starts: np.ndarray,
    seen: np.ndarray,
    seed: np.uint64,
    workers: int,
    negatives: np.ndarray,
) -> None:
    """Draw by rejection. A negative stays 0 if every try was a seen item."""
    total, last = edges[-1], len(order) - 1
    to_guide = (len(guide) - 1) / total
    for worker in prange(workers):
        is_seen = np.zeros(len(order) + 1, np.bool_)
        for user in range(worker, len(starts) - 1, workers):
            if seen_starts[user + 1] - seen_starts[user] == len(order):
                continue
            for n in range(seen_starts[user], seen_starts[user + 1]):
                is_seen[seen[n]] = True
            for row in range(starts[user], starts[user + 1]):
                gap_start, gap_end, chance = prefix_end[items[row]], suffix_start[items[row]], prefix_chance[items[row]]
                below, above = edges[gap_start], edges[gap_end]
                state = _mix(seed + np.uint64(row))
                for column in range(negatives.shape[1]):
                    for _ in range(TRIES):
                        state += np.uint64(0x9E3779B97F4A7C15)
                        bits = _mix(state)
                        spot = np.int64(bits >> np.uint64(24)) / 2.0**40
                        in_prefix = np.int64(bits & np.uint64(0xFFFFFF)) / 2.0**24 < chance
                        point = spot * below if in_prefix else above + spot * (total - above)
                        place = guide[np.int64(point * to_guide)]
                        place += (place < last) & (edges[place + 1] <= point)  # The usual step, without a branch.
                        while place < last and edges[place + 1] <= point:
                            place += 1
                        if not is_seen[order[place]]:
                            negatives[row, column] = order[place]
                            break
            for n in range(seen_starts[user], seen_starts[user + 1]):
                is_seen[seen[n]] = False
