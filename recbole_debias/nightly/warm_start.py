"""Training from an earlier model's weights, so that lists change no more than the data did.

Training on from where a model stopped would add epochs every night, and early stopping would be undone. Training anew
would find other vectors that are as good, and reshuffle the lists. So:

    start  = w_random + s (w_earlier - w_random)      shrink and perturb (Ash and Adams, NeurIPS 2020)
    result = w_earlier + a (w_trained - w_earlier)    a = min(1, p (c_all + c_id))

Shrinking forgets what was learned by heart and keeps the directions, so the two sets of weights can be averaged.
c_all is the share of all likes that changed, and c_id that of the user or item to whom a weight belongs.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recbole_debias.nightly.changes import NEW, Changes, IdChanges
from recbole_debias.nightly.id_axes import Axis, UnknownLayout, learned_weights

_SHRINK = 0.3  # s
_PACE = 10.0  # p: weights are wholly replaced once a tenth of the likes behind them have changed.


class _Places(NamedTuple):
    """For each place along an axis of the new weights: the earlier place or `NEW`, and c_id."""

    earlier: np.ndarray
    changed_share: np.ndarray


class _Carried(NamedTuple):
    """One tensor of earlier weights, in the new numbering. The last two broadcast to its shape."""

    weights: Tensor
    is_known: Tensor
    step: Tensor  # a


class WarmStart:
    """The earlier weights of one model. A new user or item starts at random, as in any run, and keeps all it learns.

    Raises:
        UnknownLayout: If the earlier weights cannot be matched with the model's.
    """

    def __init__(
        self,
        model: Any,
        axes: Mapping[str, Sequence[Axis]],
        earlier: Mapping[str, Tensor],
        changes: Changes,
        epochs: int,
    ) -> None:
        # Each layer would shrink the signal once more, so such a model has no head start worth half its epochs.
        has_hidden_layers = any(len(one) > 1 and set(one) == {Axis.FIXED} for one in axes.values())
        self.skipped_epochs = 0 if has_hidden_layers else epochs // 2
        self._carried = {}
        for name, weights in learned_weights(model).items():
            if name not in earlier or earlier[name].ndim != weights.ndim:
                raise UnknownLayout(f"the earlier model has no weights like '{name}'")
            sizes = zip(axes[name], earlier[name].shape, weights.shape, strict=True)
            places = [_places(name, axis, size_then, size, changes) for axis, size_then, size in sizes]
            self._carried[name] = _carry(earlier[name].cpu(), places, changes.changed_share)

    @torch.no_grad()
    def before_training(self, model: Any) -> None:
        """Move a new model's random weights part of the way to the earlier ones."""
        for name, weights in learned_weights(model).items():
            earlier, is_known, _ = self._carried[name]
            weights.lerp_(earlier.to(weights), (_SHRINK * is_known).to(weights))

    @torch.no_grad()
    def after_training(self, model: Any) -> None:
        """Keep as much of the earlier weights as the change in the data allows."""
        for name, weights in learned_weights(model).items():
            earlier, _, step = self._carried[name]
            weights.copy_(earlier.to(weights).lerp(weights, step.to(weights)))


def _carry(earlier: Tensor, places_by_axis: Sequence[_Places], changed_share: float) -> _Carried:
    is_known, changed = torch.tensor(True), torch.tensor(changed_share)
    for axis, places in enumerate(places_by_axis):
        if np.array_equal(places.earlier, np.arange(earlier.shape[axis])) and not places.changed_share.any():
            continue  # So the masks of a table of vectors have one column.
        along_axis = [-1 if other == axis else 1 for other in range(earlier.ndim)]
        earlier = earlier.index_select(axis, torch.from_numpy(np.maximum(places.earlier, 0)))
        is_known = is_known & torch.from_numpy(places.earlier != NEW).view(along_axis)
        changed = changed + torch.from_numpy(places.changed_share).view(along_axis)
    return _Carried(earlier, is_known, step=torch.where(is_known, (_PACE * changed).clamp(max=1), 1))


def _places(name: str, axis: Axis, size_then: int, size: int, changes: Changes) -> _Places:
    """An axis of ids may leave out the padding, id 0, or end in more places, such as a mask token."""
    sides: list[IdChanges] = []
    if axis in (Axis.USERS, Axis.USERS_THEN_ITEMS):
        sides.append(changes.users)
    if axis in (Axis.ITEMS, Axis.USERS_THEN_ITEMS):
        sides.append(changes.items)
    spare = size - sum(len(side.earlier_numbers) for side in sides)
    if size_then - sum(side.earlier_count for side in sides) != spare or spare not in (-len(sides), max(spare, 0)):
        raise UnknownLayout(f"the shape of '{name}' follows from more than the numbers of users and items")
    first_id = 1 if spare < 0 else 0
    earlier, changed, offset = [], [], 0
    for side in sides:
        numbers = side.earlier_numbers[first_id:]
        earlier.append(np.where(numbers == NEW, NEW, numbers - first_id + offset))
        changed.append(side.changed_share[first_id:])
        offset += side.earlier_count - first_id
    earlier.append(np.arange(offset, size_then))
    changed.append(np.zeros(size_then - offset))
    return _Places(np.concatenate(earlier), np.concatenate(changed))
