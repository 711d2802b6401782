"""Explaining a listed score by its causes."""

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.gather_dot import gather_dot
from recbole_debias.model.ranker import ScoreParts


def interest_and_conformity(users: Tensor, items: Tensor, prior_weight: float | None) -> ScoreParts:
    """The parts of scores whose factors are an interest half and then a conformity half.

    Beside the item prior, the model's share of a score is `prior_weight` z(model), and the rest is the prior's.
    """
    if prior_weight is not None:
        items = items - items[1:].mean(0)
        variance = (users @ (items[1:].T @ items[1:]) * users).sum(1, keepdim=True) / (len(items) - 1)
        users = users * prior_weight / variance.sqrt().clamp(min=1e-20)
    n_items, vectors = len(items), torch.cat([items, users]).unflatten(1, (2, -1))

    def parts_of(places: np.ndarray, listed: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
        user_places = torch.from_numpy(n_items + places).to(vectors.device)
        item_places = torch.from_numpy(listed.T).to(vectors.device)
        interest, conformity = gather_dot(vectors, user_places, item_places).mT.cpu().numpy()
        parts = {"interest": interest, "conformity": conformity}
        if prior_weight is not None:
            parts["prior"] = scores - interest - conformity
        return parts

    return parts_of
