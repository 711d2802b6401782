"""Which axes of a model's weights run over users or over items, for any model.

No model declares that. So it is built once more with a few more ids, and the axes that grow tell.
"""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from typing import Any

from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.data import Dataset
from recbole_debias.data.rows import Part, Rows
from recbole_debias.trainer.trainer import build_model

_MORE_USERS, _MORE_ITEMS = 3, 7  # No sum of their multiples is equal to a growth below but the one that is meant.


class Axis(Enum):
    """What an axis runs over. Each value is by how much such an axis grows with the ids that are added."""

    FIXED = 0
    USERS = _MORE_USERS
    ITEMS = _MORE_ITEMS
    USERS_THEN_ITEMS = _MORE_USERS + _MORE_ITEMS


class UnknownLayout(Exception):
    """It cannot be told which user or item some weights belong to."""


def learned_weights(model: Any) -> dict[str, Tensor]:
    """What training moves, by its name in the model's state. All else is worked out from the rows."""
    return {name: weights for name, weights in model.named_parameters() if weights.requires_grad}


def id_axes(weights: Mapping[str, Tensor], config: Config, rows: Rows) -> dict[str, list[Axis]]:
    """The axes of each of `weights`, which are those of a model that was built from `config` and `rows`."""
    fewest_ids = min(rows.shape) - 1
    if all(size < fewest_ids for tensor in weights.values() for size in tensor.shape):
        # Such as a closed form, which would be solved a second time only to show the same.
        return {name: [Axis.FIXED] * tensor.ndim for name, tensor in weights.items()}
    larger = learned_weights(build_model(config, Dataset(config, _with_more_ids(rows)).only(Part.TRAIN)))
    axes = {}
    for name, tensor in weights.items():
        try:
            axes[name] = [Axis(more - size) for size, more in zip(tensor.shape, larger[name].shape, strict=True)]
        except KeyError, ValueError:
            raise UnknownLayout(f"'{name}' does not have one entry for each user or item") from None
        # Our backbones and RecBole's models put users first. Anyone else's may not.
        if Axis.USERS_THEN_ITEMS in axes[name] and config.takes_any_key:
            raise UnknownLayout(f"'{name}' holds both users and items, in an order that is not known")
    return axes


def _with_more_ids(rows: Rows) -> Rows:
    """The added ids have no rows, like those of a user or an item that only a held-out part has."""
    more_users = [f"[more {number}]" for number in range(_MORE_USERS)]
    more_items = [f"[more {number}]" for number in range(_MORE_ITEMS)]
    return replace(rows, user_ids=rows.user_ids + more_users, item_ids=rows.item_ids + more_items)
