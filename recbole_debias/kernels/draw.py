"""Weighted draws of unseen items, for a whole epoch at once."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.kernels.pairs import Pairs
from recbole_debias.kernels.runtime import parallel, prange, serial, threads
from recbole_debias.kernels.unseen import UnseenWeights

TRIES = 32  # Rejected draws before the exact, slower draw takes over.
_GUIDE_STEPS_AN_ITEM = 4
_SPLITMIX_STEP = 0x9E3779B97F4A7C15
# Of a 64-bit random number, some bits choose between the prefix and the suffix, and the others a point within it.
_SIDE_BITS = 24
_POINT_BITS = 64 - _SIDE_BITS


class SamplingTable(NamedTuple):
    """The real items in a fixed order. A positive item's negatives come from a prefix and a suffix of that order.

    A place is a position in the order. `items` in the shapes counts the padding item, which has no place.
    """

    order: np.ndarray  # The item at each place, [items - 1].
    edges: np.ndarray  # The running total of the weights, [items]: place n covers edges[n] to edges[n + 1].
    prefix_end: np.ndarray  # For each positive item, the first place after its prefix, [items].
    suffix_start: np.ndarray  # For each positive item, the first place of its suffix, [items].
    prefix_chance: np.ndarray  # For each positive item, the chance of drawing from its prefix, [items].


def draw(
    table: SamplingTable, positives: csr_array, seen: csr_array, count: int, seed: int, device: torch.device
) -> Tensor:
    """Draw negatives, with replacement, for each entry of `positives`.

    If the user has seen all of a positive's candidates, any unseen item serves; if there is none, the result is 0.

    Args:
        table: The candidates of each positive item, and their weights.
        positives: `[users, items]`.
        seen: The items that a user never gets, `[users, items]`, with sorted indices.
        count: The number of negatives for each entry.
        seed: With the kind of device, it decides the result.
        device: Where to draw.

    Returns:
        int32 items, `[entries, count]`, in the order of the entries.
    """
    if device.type != "cpu":
        return draw_torch(table, positives, seen, count, seed, device)
    negatives = np.zeros((positives.nnz, count), np.int32)
    _draw(
        *table,
        _guide(table),
        positives.indptr,
        positives.indices,
        seen.indptr,
        seen.indices,
        np.uint64(seed),
        threads(),
        negatives,
    )
    missing = np.flatnonzero(negatives == 0)
    negatives.flat[missing] = _draw_exactly(table, positives, seen, missing // count, seed)
    return torch.from_numpy(negatives)


def _guide(table: SamplingTable) -> np.ndarray:
    """The place at which to start looking, for each of many equal steps of weight. A draw then takes a step or two."""
    steps = np.linspace(0, table.edges[-1], _GUIDE_STEPS_AN_ITEM * len(table.order) + 1)
    places = np.searchsorted(table.edges, steps, side="left") - 1
    return places.clip(0).astype(np.int32)


def draw_torch(
    table: SamplingTable, positives: csr_array, seen: csr_array, count: int, seed: int, device: torch.device
) -> Tensor:
    """`draw` in plain torch. It has the same distribution, but other random numbers."""

    def on_device(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(device)

    seen_pairs = Pairs(seen, device)
    generator = torch.Generator(device).manual_seed(seed)
    order, edges, prefix_end, suffix_start, prefix_chance = map(on_device, table)
    users = torch.repeat_interleave(count * on_device(np.diff(positives.indptr)).long())
    items = on_device(positives.indices).long().repeat_interleave(count)
    negatives = torch.zeros_like(items)
    has_unseen_items = on_device(np.diff(seen.indptr) < len(order))
    pending = has_unseen_items[users].nonzero()[:, 0]
    for _ in range(TRIES):
        positive = items[pending]
        side, uniform = torch.rand(2, len(pending), generator=generator, device=device, dtype=torch.float64)
        prefix_point = uniform * edges[prefix_end[positive]]
        suffix_point = torch.lerp(edges[suffix_start[positive]], edges[-1], uniform)
        point = torch.where(side < prefix_chance[positive], prefix_point, suffix_point)
        place = (torch.searchsorted(edges, point, right=True) - 1).clamp(max=len(order) - 1)
        drawn = order[place].long()
        negatives[pending] = drawn
        pending = pending[seen_pairs.contain(users[pending], drawn)]
        if len(pending) == 0:
            break
    negatives[pending] = on_device(_draw_exactly(table, positives, seen, pending.cpu().numpy() // count, seed))
    return negatives.view(-1, count).int()


def _draw_exactly(
    table: SamplingTable, positives: csr_array, seen: csr_array, entries: np.ndarray, seed: int
) -> np.ndarray:
    """A negative for each of some ascending entries of `positives`, for users who have seen most of the weight."""
    negatives = np.zeros(len(entries), np.int64)
    if len(entries) == 0:
        return negatives
    place_of = np.zeros(seen.shape[1], np.int64)
    place_of[table.order] = np.arange(len(table.order))
    uniforms = np.random.default_rng(seed).random(len(entries))
    bounds = np.searchsorted(entries, positives.indptr)
    for user in np.flatnonzero(np.diff(bounds)):
        seen_items = seen.indices[seen.indptr[user] : seen.indptr[user + 1]]
        if len(seen_items) < len(table.order):
            of_user = slice(bounds[user], bounds[user + 1])
            items = positives.indices[entries[of_user]]
            unseen = UnseenWeights(table.edges, np.sort(place_of[seen_items]))
            places = unseen.draw_outside(table.prefix_end[items], table.suffix_start[items], uniforms[of_user])
            negatives[of_user] = table.order[places]
    return negatives


@serial
def _mix(state: np.uint64) -> np.uint64:
    """SplitMix64's output function: 64 random bits from a counter."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@serial
def _two_uniforms(bits: np.uint64) -> tuple[np.float64, np.float64]:
    """Two numbers in [0, 1) from 64 random bits: a coarse one to choose a side, and a fine one for the point."""
    side = np.int64(bits & np.uint64(2**_SIDE_BITS - 1)) / 2.0**_SIDE_BITS
    point = np.int64(bits >> np.uint64(_SIDE_BITS)) / 2.0**_POINT_BITS
    return side, point


@parallel
def _draw(
    order: np.ndarray,
    edges: np.ndarray,
    prefix_end: np.ndarray,
    suffix_start: np.ndarray,
    prefix_chance: np.ndarray,
    guide: np.ndarray,
    positive_starts: np.ndarray,
    positive_items: np.ndarray,
    seen_starts: np.ndarray,
    seen_items: np.ndarray,
    seed: np.uint64,
    workers: int,
    negatives: np.ndarray,
) -> None:
    """Draw by rejection. A negative stays 0 if every try was a seen item."""
    total = edges[-1]
    last_place = len(order) - 1
    guide_steps_a_weight = (len(guide) - 1) / total
    for worker in prange(workers):
        is_seen = np.zeros(len(order) + 1, np.bool_)
        for user in range(worker, len(positive_starts) - 1, workers):
            if seen_starts[user + 1] - seen_starts[user] == len(order):
                continue
            for entry in range(seen_starts[user], seen_starts[user + 1]):
                is_seen[seen_items[entry]] = True
            for row in range(positive_starts[user], positive_starts[user + 1]):
                positive = positive_items[row]
                chance = prefix_chance[positive]
                prefix_top = edges[prefix_end[positive]]
                suffix_bottom = edges[suffix_start[positive]]
                state = _mix(seed + np.uint64(row))  # Each row seeds its own stream, whichever thread runs it.
                for column in range(negatives.shape[1]):
                    for _ in range(TRIES):
                        state += np.uint64(_SPLITMIX_STEP)
                        side, uniform = _two_uniforms(_mix(state))
                        prefix_point = uniform * prefix_top
                        suffix_point = suffix_bottom + uniform * (total - suffix_bottom)
                        point = prefix_point if side < chance else suffix_point
                        place = guide[np.int64(point * guide_steps_a_weight)]
                        # The loop's usual single step, taken without a branch that would often be mispredicted.
                        place += (place < last_place) & (edges[place + 1] <= point)
                        while place < last_place and edges[place + 1] <= point:
                            place += 1
                        if not is_seen[order[place]]:
                            negatives[row, column] = order[place]
                            break
            for entry in range(seen_starts[user], seen_starts[user + 1]):
                is_seen[seen_items[entry]] = False
