"""The best items of short lists, once each item's score has an offset. Short lists are always on the CPU."""

import numpy as np

from recbole_debias.kernels.runtime import parallel, prange


def rerank(items: np.ndarray, scores: np.ndarray, offsets: np.ndarray, k: int) -> np.ndarray:
    """The `k` best items of each list by `scores + offsets[items]`. Ties keep their order.

    Args:
        items: The items of each list, `[lists, length]`. Item 0 is padding, and is never chosen.
        scores: Their scores, `[lists, length]`.
        offsets: One for each item of the catalogue, `[items]`.
        k: The length of the new lists.

    Returns:
        int32 items, best first, `[lists, k]`. A list that runs out is filled with 0.
    """
    best_items = np.zeros((len(items), k), np.int32)
    best_scores = np.full((len(items), k), -np.inf, np.float32)
    _rerank(items, scores, offsets.astype(np.float32), best_items, best_scores)
    return best_items


@parallel
def _rerank(
    items: np.ndarray, scores: np.ndarray, offsets: np.ndarray, best_items: np.ndarray, best_scores: np.ndarray
) -> None:
    """An insertion sort of each list that keeps only the best."""
    last = best_items.shape[1] - 1
    for row in prange(len(items)):
        score_to_beat = best_scores[row, last]
        for n in range(items.shape[1]):
            item = np.uint32(items[row, n])
            score = scores[row, n] + offsets[item]
            if score > score_to_beat and item != 0:
                place = last
                while place > 0 and best_scores[row, place - 1] < score:
                    best_scores[row, place] = best_scores[row, place - 1]
                    best_items[row, place] = best_items[row, place - 1]
                    place -= 1
                best_scores[row, place] = score
                best_items[row, place] = item
                score_to_beat = best_scores[row, last]
