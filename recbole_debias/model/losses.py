"""Loss terms that several methods share."""

import torch
import torch.nn.functional as F
from torch import Tensor


def log_loss(margin: Tensor) -> Tensor:
    """l(x) = -ln σ(x), in one stable step."""
    return F.softplus(-margin)


def softmax_loss(margins: Tensor) -> Tensor:
    """ln(1 + Σ_j exp(-Δ_j)) for each row of `[M, B]` margins: l(Δ), with the hardest negatives counting most."""
    return F.softplus(torch.logsumexp(-margins, 0))


def signs(scores: Tensor) -> Tensor:
    """+1 for the positives' row of `[1 + M, B]` scores and -1 for the negatives' rows."""
    sign = scores.new_full((len(scores), 1), -1.0)
    sign[0] = 1
    return sign


def labels(scores: Tensor) -> Tensor:
    """1 for the positives' row and 0 for the negatives' rows."""
    return signs(scores).clamp(min=0)


def random_places(start: int, end: int, most: int, device: torch.device) -> Tensor:
    """At most `most` distinct numbers of a range, for terms whose cost is the square of their rows."""
    return start + torch.randperm(end - start, device=device)[:most]


def info_nce(anchors: Tensor, partners: Tensor, temperature: float) -> Tensor:
    """For each row, -ln of its own partner's share among all partners, by cosine."""
    logits = F.normalize(anchors, dim=1) / temperature @ F.normalize(partners, dim=1).T
    return F.cross_entropy(logits, torch.arange(len(anchors), device=anchors.device), reduction="none")
