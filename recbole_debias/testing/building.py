"""Short ways to build and train a model in memory, and to look at what it learned from."""

from typing import Any

import torch

from recbole_debias.config.config import Config, Data, ModelName
from recbole_debias.data import Dataset, data_preparation
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.rows import Part, Rows
from recbole_debias.trainer import build_trainer

QUICK: dict[str, Any] = {"threads": 1, "use_gpu": False, "refit": False, "references": False}


def rows_of(data: Data, model: ModelName = "Vanilla", **settings: Any) -> Rows:
    """The data as it is split for this model."""
    return Dataset(Config(model, data, None, settings)).rows


def pairs(rows: Rows, part: Part) -> set[tuple[str, str]]:
    """The likes of one part, by the data's own ids."""
    chosen = rows.likes(part)
    return {(rows.user_ids[u], rows.item_ids[i]) for u, i in zip(rows.user[chosen], rows.item[chosen], strict=True)}


def build(model: ModelName, data: Data, **settings: Any) -> tuple[Any, Any, HeldOut, HeldOut]:
    """An untrained trainer, and the three loaders."""
    config = Config(model, data, None, QUICK | settings)
    train, valid, test = data_preparation(config, Dataset(config))
    return build_trainer(config, train.dataset), train, valid, test


def trained(model: ModelName, data: Data, **settings: Any) -> tuple[Any, HeldOut]:
    """The trainer after training, and the test part."""
    trainer, train, valid, test = build(model, data, **settings)
    trainer.fit(train, valid, saved=False)
    return trainer, test


def same_weights(one: Any, other: Any) -> bool:
    """Whether two models, or two state dicts, hold exactly the same tensors."""
    one, other = (side if isinstance(side, dict) else side.state_dict() for side in (one, other))
    return bool(one.keys() == other.keys()) and all(torch.equal(one[key], other[key]) for key in one)
