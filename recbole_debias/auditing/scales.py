"""The dial adds to scores on a log scale, and another system's scale is not known. These are the ways to read it.

Each keeps the order within a list, and gives float32 scores of which a list's best is 0.
"""

from collections.abc import Iterator

import numpy as np

from recbole_debias.auditing.given_lists import GivenLists

_FLOOR_SHARE = 0.1  # Of a typical positive score. It keeps the logarithm of 0 finite.
_MOST_GAP = 20  # In typical gaps. Some systems mark an item that is not to be shown with a score of -1e38.


def by_rank(lists: GivenLists) -> np.ndarray:
    """An item's chance is taken to fall as a power of its place. It needs no scores, and suits those of any scale."""
    return -np.log(lists.places(), dtype=np.float32)


def readings(lists: GivenLists) -> Iterator[tuple[str, np.ndarray]]:
    """Every reading that the lists allow, by name."""
    yield "ranks", by_rank(lists)
    scores = lists.scores
    if scores is None:
        return
    yield "scores", _below_the_best(lists, scores)
    if (scores > 0).any():  # Probabilities, counts and other sums of evidence.
        floor = _FLOOR_SHARE * np.median(scores[scores > 0])
        yield "logarithms of the scores", _below_the_best(lists, np.log(np.maximum(scores, 0) + floor))


def _below_the_best(lists: GivenLists, scores: np.ndarray) -> np.ndarray:
    """In units of the typical gap, so that neither tiny nor huge scores lose their digits in float32."""
    gaps = scores[np.repeat(lists.starts, lists.lengths)] - scores
    typical = np.median(gaps[gaps > 0]) if gaps.any() else 1.0
    return -np.minimum(gaps / typical, _MOST_GAP).astype(np.float32)
