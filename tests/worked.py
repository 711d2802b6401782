"""A tiny data set, and models with chosen vectors on it, for cases worked by hand."""

import math
from pathlib import Path

import numpy as np
import torch
from helpers import build, write_parts
from recbole.data.interaction import Interaction

from recbole_debias.data.batches import ROW

# Users 1 to 8 and items a, b, c, d (ids 1 to 4), with training counts 1, 2, 4 and 8.
TRAIN = [(user, item) for item, count in zip("abcd", (1, 2, 4, 8), strict=True) for user in range(1, count + 1)]


def l(x):  # noqa: E743
    return math.log1p(math.exp(-x))


def tiny(model, users, items, train=TRAIN, **settings):
    """A model on MF whose first users and items have the given vectors."""
    data = write_parts(f"d{len(list(Path().iterdir()))}", train=train, valid=[(8, "a")], test=[(7, "a")])
    size = np.size(users[0]) // (2 if model in ("DICE", "CausE", "DTDN") else 1)
    model = build(
        model,
        data,
        **{"backbone": "MF", "embedding_size": size, "score": "dot", "user_share": 1, "bfloat16_layers": False}
        | settings,
    )[0].model
    with torch.no_grad():
        model.backbone.table[1 : 1 + len(users)] = torch.tensor(users).view(len(users), -1)
        model.backbone.table[10 : 10 + len(items)] = torch.tensor(items).view(len(items), -1)
    return model


def terms(model, *triples, rows=None):
    user, item, negative = torch.tensor(triples).T
    batch = Interaction(
        {"user_id": user, "item_id": item, "neg_item_id": negative, ROW: torch.tensor(rows or [0] * len(user))}
    )
    return {name: value.item() for name, value in model.loss_terms(batch).items()}


def scores(model, user=1):
    return model.eval().full_sort_predict(Interaction({"user_id": torch.tensor([user])}))[1:].tolist()
