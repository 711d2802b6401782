"""Made-up data, and short ways to build what the tests look at."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from recbole_debias import registry
from recbole_debias.testing.building import QUICK as QUICK
from recbole_debias.testing.building import build as build
from recbole_debias.testing.building import pairs as pairs
from recbole_debias.testing.building import rows_of as rows_of
from recbole_debias.testing.building import same_weights as same_weights
from recbole_debias.testing.building import trained as trained
from recbole_debias.testing.made_up import planted as planted
from recbole_debias.testing.made_up import walks as walks
from recbole_debias.testing.made_up import write_parts as write_parts

INTERVENED = {"eval_args.split": {"IS": [0.6, 0.1, 0.3]}}
START, DAY = 1_704_067_200, 86_400  # The first of January 2024.
CPU = torch.device("cpu")
ROOT = Path(__file__).parents[1]
SEQUENTIAL = ["DCRec", "PlainTransformer", "SLIST"]
GENERAL = [name for name in registry.models.shipped if name not in SEQUENTIAL]
EMBEDDING = [name for name in GENERAL if name != "PopEASE"]
ON_BACKBONES = [(name, {"backbone": backbone}) for name in EMBEDDING for backbone in ("MF", "LightGCN")]


def shop(users=500, items=400, orders=12_000, seed=0):
    """A hundred days of orders. Users lean to their own fifth of the items, and each item has a season."""
    rng = np.random.default_rng(seed)
    user, day = rng.integers(users, size=orders), np.sort(rng.uniform(0, 100, orders))
    peak, fame = rng.uniform(0, 110, items), rng.normal(size=items)
    appeal = fame + 2.5 * (user[:, None] % 5 == np.arange(items) % 5) - np.abs(day[:, None] - peak) / 8
    appeal[day[:, None] < peak - 15] = -np.inf
    item = (appeal + rng.gumbel(size=appeal.shape)).argmax(1)
    frame = pd.DataFrame({"user_id": user, "item_id": item, "timestamp": START + (day * DAY).astype(int)})
    return frame.assign(user_id="u" + frame["user_id"].astype(str), item_id="i" + frame["item_id"].astype(str))
