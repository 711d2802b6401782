"""The best items of each row of scores, with some items hidden."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, serial

_ROWS_A_JOB = 16


def top_k(scores: Tensor, hidden: csr_array, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Items and their scores ``[B, k]``, best first. May overwrite ``scores [B, items]``.

    Row ``b`` never gets padding or an item of ``hidden[rows[b]]``; a list that runs out is filled with item 0.
    """
    if not scores.is_cpu:
        return top_k_torch(scores, hidden, rows, k)
    items = np.zeros((len(rows), k), np.int64)
    values = np.full((len(rows), k), -np.inf, np.float32)
    _top_k(array(scores), hidden.indptr, hidden.indices, rows, items, values)
    return items, values


def top_k_torch(scores: Tensor, hidden: csr_array, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    scores[tuple(torch.from_numpy(index).to(scores.device).long() for index in hidden[rows].nonzero())] = -torch.inf
    scores[:, 0] = -torch.inf
    values, items = torch.nn.functional.pad(scores, (0, max(0, k - scores.shape[1])), value=-torch.inf).topk(k)
    return items.masked_fill(values == -torch.inf, 0).cpu().numpy(), values.cpu().numpy()


@serial
def _select(row: np.ndarray, peaks: np.ndarray, items: np.ndarray, values: np.ndarray) -> None:
    """Deal the row into lanes; the k-th highest lane peak bounds the k-th score, so most lanes are never read again."""
    lanes, k = len(peaks), len(items)
    peaks[:] = -np.inf
    for start in range(0, len(row), lanes):
        stripe = row[start : start + lanes]
        for lane in range(len(stripe)):
            peaks[lane] = stripe[lane] if stripe[lane] > peaks[lane] else peaks[lane]

    bound, low = np.float32(-np.inf), np.float32(np.inf)
    for lane in range(lanes):
        peak = peaks[lane]
        if bound < peak < low:
            reaching = 0
            for other in range(lanes):
                reaching += peaks[other] >= peak
            if reaching >= k:
                bound = peak
            else:
                low = peak

    filled = 0
    for lane in range(lanes):
        if peaks[lane] < bound:
            continue
        for item in range(lane, len(row), lanes):
            score = row[item]
            if score >= bound and score > -np.inf:
                place = filled
                while place and (values[place - 1] < score or (values[place - 1] == score and items[place - 1] > item)):
                    if place < k:
                        values[place], items[place] = values[place - 1], items[place - 1]
                    place -= 1
                if place < k:
                    values[place], items[place] = score, item
                filled = min(filled + 1, k)


@parallel
def _top_k(
    scores: np.ndarray, starts: np.ndarray, hidden: np.ndarray, rows: np.ndarray, items: np.ndarray, values: np.ndarray
) -> None:
    lanes = 128 * (1 + items.shape[1] // 32)
    for job in prange((len(rows) + _ROWS_A_JOB - 1) // _ROWS_A_JOB):
        peaks = np.empty(lanes, np.float32)
        for b in range(job * _ROWS_A_JOB, min(len(rows), (job + 1) * _ROWS_A_JOB)):
            scores[b, 0] = -np.inf
            for n in range(starts[rows[b]], starts[rows[b] + 1]):
                scores[b, hidden[n]] = -np.inf
            _select(scores[b], peaks, items[b], values[b])
