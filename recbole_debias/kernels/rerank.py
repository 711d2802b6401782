"""The best items of short lists, once each item's score has an offset. Short lists are always on the CPU."""

import numpy as np

from recbole_debias.kernels.runtime import parallel, prange


def rerank(items: np.ndarray, scores: np.ndarray, offsets: np.ndarray, k: int) -> np.ndarray:
    """`[B, k]` of `items [B, n]`, by `scores [B, n] + offsets[items]`. Ties keep their order, and 0 is padding."""
    best = np.zeros((len(items), k), np.int32)
    _rerank(items, scores, offsets.astype(np.float32), best, np.full(best.shape, -np.inf, np.float32))
    return best


@parallel
def _rerank(items: np.ndarray, scores: np.ndarray, offsets: np.ndarray, best: np.ndarray, values: np.ndarray) -> None:
    last = best.shape[1] - 1
    for b in prange(len(items)):
        least = values[b, last]
        for n in range(items.shape[1]):
            item = np.uint32(items[b, n])
            value = scores[b, n] + offsets[item]
            if value > least and item:
                place = last
                while place and values[b, place - 1] < value:
                    values[b, place], best[b, place] = values[b, place - 1], best[b, place - 1]
                    place -= 1
                values[b, place], best[b, place] = value, item
                least = values[b, last]
