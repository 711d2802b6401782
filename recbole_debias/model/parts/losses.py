"""Loss terms that several methods share."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_debias.kernels.log_partition import log_partition


def log_loss(margin: Tensor) -> Tensor:
    """l(x) = -ln σ(x), in one stable step."""
    return F.softplus(-margin)


def softmax_loss(margins: Tensor) -> Tensor:
    """ln(1 + Σ_j exp(-Δ_j)) for each row of `[M, B]` margins: l(Δ), with the hardest negatives counting most."""
    return F.softplus(torch.logsumexp(-margins, 0))


def catalogue_loss(
    queries: Tensor, items: Tensor, query: Tensor, item: Tensor, weights: Tensor, offsets: Tensor | None = None
) -> Tensor:
    """-Σ w ln softmax(<query, ·> + offsets)_item over pairs of a query and an item, over the number of queries."""
    scores = (queries.index_select(0, query) * items.index_select(0, item)).sum(1)
    if offsets is not None:
        scores = scores + offsets[item]
    by_query = weights.new_zeros(len(queries)).index_add_(0, query, weights)
    return (log_partition(queries, items, by_query, offsets) - (weights * scores).sum()) / len(queries)


@functools.lru_cache(16)
def labels(count: int, device: torch.device) -> Tensor:
    """For `[count, B]` scores: 1 for the positives' row and 0 for the negatives' rows, `[count, 1]`.

    It is kept, as a small step's time goes into the number of its operations. Do not change it in place.
    """
    return (torch.arange(count, device=device) == 0).float()[:, None]


def at(values: Tensor, places: Tensor) -> Tensor:
    """`values[places]`. Indexing would sum a large batch's gradient in whichever order its threads come."""
    return values.flatten().index_select(0, places.flatten()).view(places.shape)


def random_places(start: int, end: int, most: int, device: torch.device) -> Tensor:
    """At most `most` distinct numbers of a range, for terms whose cost is the square of their rows."""
    return start + torch.randperm(end - start, device=device)[:most]


def info_nce(anchors: Tensor, partners: Tensor, temperature: float) -> Tensor:
    """For each row, -ln of its own partner's share among all partners, by cosine."""
    logits = F.normalize(anchors, dim=1) / temperature @ F.normalize(partners, dim=1).T
    return F.cross_entropy(logits, torch.arange(len(anchors), device=anchors.device), reduction="none")
