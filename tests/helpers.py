"""Made-up data, and short ways to build what the tests look at."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from recbole_debias.config import Config
from recbole_debias.data import Dataset, data_preparation
from recbole_debias.settings.files import shipped
from recbole_debias.trainer import build_trainer

QUICK = {"threads": 1, "use_gpu": False, "refit": False, "references": False}
INTERVENED = {"eval_args.split": {"IS": [0.6, 0.1, 0.3]}}
START, DAY = 1_704_067_200, 86_400  # The first of January 2024.
CPU = torch.device("cpu")
ROOT = Path(__file__).parents[1]
GENERAL = [name for name in shipped("model") if name != "DCRec"]
EMBEDDING = [name for name in GENERAL if name != "PopEASE"]
ON_BACKBONES = [(name, {"backbone": backbone}) for name in EMBEDDING for backbone in ("MF", "LightGCN")]


def planted(users=240, items=120, groups=6, each=12, seed=0):
    """Each user clicks only items of their own group, the low-numbered ones more often."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        own = np.arange(user % groups, items, groups)
        weight = 1 / np.sqrt(1 + np.arange(len(own)))
        rows += [(f"u{user}", f"i{item}") for item in rng.choice(own, each, replace=False, p=weight / weight.sum())]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id"])
    return frame.assign(timestamp=1_600_000_000 + 86_400 * np.arange(len(frame)))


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


def walks(users=200, items=60, length=8, seed=0):
    """Each user walks a ring of items from a random start, so the next item is always known."""
    starts = np.random.default_rng(seed).integers(items, size=users)
    rows = [
        (f"u{user}", f"i{(start + step) % items}", step) for user, start in enumerate(starts) for step in range(length)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def write_parts(folder, **parts):
    """Already split atomic files."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    kinds = {"rating": "float", "timestamp": "float", "item_id_list": "token_seq"}
    for name, frame in parts.items():
        frame = frame if isinstance(frame, pd.DataFrame) else pd.DataFrame(frame, columns=["user_id", "item_id"])
        typed = frame.rename(columns=lambda column: f"{column}:{kinds.get(column, 'token')}")
        typed.to_csv(folder / f"{folder.name}.{name}.inter", sep="\t", index=False)
    return str(folder)


def rows_of(data, model="Vanilla", **settings):
    return Dataset(Config(model, data, None, settings)).rows


def pairs(rows, part):
    chosen = rows.likes(part)
    return {(rows.user_ids[u], rows.item_ids[i]) for u, i in zip(rows.user[chosen], rows.item[chosen], strict=True)}


def build(model, data, **settings):
    """An untrained trainer, and the three loaders."""
    config = Config(model, data, None, QUICK | settings)
    loaders = data_preparation(config, Dataset(config))
    return build_trainer(config, loaders[0].dataset), *loaders


def trained(model, data, **settings):
    trainer, train, valid, test = build(model, data, **settings)
    trainer.fit(train, valid, saved=False)
    return trainer, test


def same_weights(one, other):
    one, other = (x if isinstance(x, dict) else x.state_dict() for x in (one, other))
    return one.keys() == other.keys() and all(torch.equal(one[key], other[key]) for key in one)
