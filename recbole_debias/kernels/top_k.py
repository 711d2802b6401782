"""The best items of each row of scores, with some items hidden."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.kernels.runtime import array, inlined, parallel, prange, serial

_QUERIES_A_JOB = 16


def top_k(scores: Tensor, hidden: csr_array, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's `k` best items, other than padding and its hidden ones. A tie goes to the lower id.

    Args:
        scores: `[queries, items]`. They may be overwritten.
        hidden: The items to leave out, `[any number of rows, items]`.
        rows: Each query's row of `hidden`, `[queries]`.
        k: The length of the lists.

    Returns:
        The items and their scores, best first, both `[queries, k]`. A list that runs out is filled with 0 and -inf.
    """
    if not scores.is_cpu:
        return top_k_torch(scores, hidden, rows, k)
    best_items = np.zeros((len(rows), k), np.int64)
    best_scores = np.full((len(rows), k), -np.inf, np.float32)
    # One job is not worth waking the pool for, or waiting for it. This also spares a forked server another compiling.
    kernel = _top_k_of_one_job if len(rows) <= _QUERIES_A_JOB else _top_k
    kernel(array(scores), hidden.indptr, hidden.indices, rows, best_items, best_scores)
    return best_items, best_scores


def top_k_torch(scores: Tensor, hidden: csr_array, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`top_k` in plain torch."""
    queries, hidden_items = (torch.from_numpy(index).to(scores.device).long() for index in hidden[rows].nonzero())
    scores[queries, hidden_items] = -torch.inf
    scores[:, 0] = -torch.inf
    missing_columns = max(0, k - scores.shape[1])
    scores = F.pad(scores, (0, missing_columns), value=-torch.inf).nan_to_num_(-torch.inf, torch.inf, -torch.inf)
    # `topk` breaks ties in any way, so it only finds the k-th score. All above that are taken, and then the lowest ids.
    bound, n_items = scores.topk(k).values[:, -1:], scores.shape[1]
    lower_ids_first = torch.arange(n_items, 0, -1, dtype=torch.int32, device=scores.device)
    claims = (lower_ids_first * (scores == bound)).masked_fill_(scores > bound, n_items + 1)
    taken = claims.topk(k).indices.sort().values
    best_scores, order = scores.gather(1, taken).sort(descending=True, stable=True)
    best_items = taken.gather(1, order).masked_fill(best_scores == -torch.inf, 0)
    return best_items.cpu().numpy(), best_scores.cpu().numpy()


@parallel
def _top_k(
    scores: np.ndarray,
    hidden_starts: np.ndarray,
    hidden_items: np.ndarray,
    rows: np.ndarray,
    best_items: np.ndarray,
    best_scores: np.ndarray,
) -> None:
    for job in prange(math.ceil(len(rows) / _QUERIES_A_JOB)):
        first = np.int64(job) * _QUERIES_A_JOB
        own = slice(first, first + _QUERIES_A_JOB)
        _top_k_of_one_job(scores[own], hidden_starts, hidden_items, rows[own], best_items[own], best_scores[own])


@serial
def _top_k_of_one_job(
    scores: np.ndarray,
    hidden_starts: np.ndarray,
    hidden_items: np.ndarray,
    rows: np.ndarray,
    best_items: np.ndarray,
    best_scores: np.ndarray,
) -> None:
    k = best_items.shape[1]
    # With over four times k lanes, few hold two of the best. With about this root, the k lanes that are read again cost
    # as much as finding them.
    lanes = max(4 * k + 1, math.sqrt(k * scores.shape[1]))
    peaks = np.empty(128 * math.ceil(lanes / 128), np.float32)
    for query in range(len(rows)):
        scores[query, 0] = -np.inf
        for entry in range(hidden_starts[rows[query]], hidden_starts[rows[query] + 1]):
            scores[query, hidden_items[entry]] = -np.inf
        _select(scores[query], peaks, best_items[query], best_scores[query])


@serial
def _select(scores: np.ndarray, peaks: np.ndarray, best_items: np.ndarray, best_scores: np.ndarray) -> None:
    """Fill one query's list from its `scores [items]`. `peaks [lanes]` is working space.

    The items are dealt into lanes, like cards. At least k scores reach the k-th highest of the lanes' peaks, so a lane
    whose peak is lower is never read again.
    """
    lanes, k = len(peaks), len(best_items)
    _find_peaks(scores, peaks)
    bound = _kth_highest(peaks, k)
    filled = 0
    for lane in range(lanes):
        if peaks[lane] < bound:
            continue
        for item in range(lane, len(scores), lanes):
            score = scores[item]
            if score >= bound and score > -np.inf:
                place = filled
                while place > 0 and _ranks_before(score, item, best_scores[place - 1], best_items[place - 1]):
                    if place < k:
                        best_scores[place] = best_scores[place - 1]
                        best_items[place] = best_items[place - 1]
                    place -= 1
                if place < k:
                    best_scores[place] = score
                    best_items[place] = item
                filled = min(filled + 1, k)


@inlined
def _ranks_before(score: float, item: int, other_score: float, other_item: int) -> bool:
    return score > other_score or (score == other_score and item < other_item)


@serial
def _find_peaks(scores: np.ndarray, peaks: np.ndarray) -> None:
    """Set `peaks[lane]` to the highest of `scores[lane :: len(peaks)]`."""
    peaks[:] = -np.inf
    for start in range(0, len(scores), len(peaks)):
        dealt = scores[start : start + len(peaks)]
        for lane in range(len(dealt)):
            peaks[lane] = dealt[lane] if dealt[lane] > peaks[lane] else peaks[lane]  # This form vectorises.


@serial
def _kth_highest(values: np.ndarray, k: int) -> np.float32:
    """The k-th highest of a few values. Counting vectorises, so it is faster here than a partial sort."""
    reached_by_k = np.float32(-np.inf)
    reached_by_fewer = np.float32(np.inf)
    for n in range(len(values)):
        value = values[n]
        if reached_by_k < value < reached_by_fewer:
            reaching = 0
            for other in range(len(values)):
                reaching += values[other] >= value
            if reaching >= k:
                reached_by_k = value
            else:
                reached_by_fewer = value
    return reached_by_k
