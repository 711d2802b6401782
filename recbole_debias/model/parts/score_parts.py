"""Explaining a listed score by its causes."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_debias.model.ranker import ScoreParts

_VECTORS_A_BLOCK = 2048  # The gathered vectors stay in the cache.


def interest_and_conformity(users: Tensor, items: Tensor, prior_weight: float | None) -> ScoreParts:
    """The parts of scores whose factors are an interest half and then a conformity half.

    Beside the item prior, the model's share of a score is `prior_weight` z(model), and the rest is the prior's.
    """
    if prior_weight is not None:
        items = items - items[1:].mean(0)
        # For one user the scores are the cheaper way to the variance, and for many the items' Gram matrix is.
        variance = (torch.linalg.multi_dot([users, items[1:].T, items[1:]]) * users).sum(1) / (len(items) - 1)
        scales = (prior_weight / variance.sqrt().clamp(min=1e-20)).cpu().numpy()

    def parts_of(asked: np.ndarray, listed: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
        interest, conformity = _products_of_halves(users, items, asked, listed)
        if prior_weight is None:
            return {"interest": interest, "conformity": conformity}
        interest, conformity = interest * scales[asked, None], conformity * scales[asked, None]
        return {"interest": interest, "conformity": conformity, "prior": scores - interest - conformity}

    return parts_of


def _products_of_halves(users: Tensor, items: Tensor, asked: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Shape [2, B, k], for the users `asked [B]` and their items `listed [B, k]`."""
    products = []
    step = max(1, _VECTORS_A_BLOCK // listed.shape[1])
    for start in range(0, len(asked), step):
        block = slice(start, start + step)
        of_users = F.embedding(torch.from_numpy(asked[block, None]).to(users.device), users)
        of_items = F.embedding(torch.from_numpy(listed[block]).to(items.device), items)
        products.append(of_items.mul_(of_users).unflatten(2, (2, -1)).sum(3).cpu().numpy())
    return np.concatenate(products).transpose(2, 0, 1)
