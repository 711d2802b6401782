"""Noisy views of a backbone's vectors and the contrast between them, as in SimGCL (Yu et al., SIGIR 2022).

Each layer e gets `ε sign(e) z / |z|`, with z uniform on [0, 1). On a backbone without layers, the output gets it.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from recbole_debias.kernels.to_length import to_length
from recbole_debias.model.embedding import EmbeddingSettings, NormWeight
from recbole_debias.settings.schema import Count, Positive, Weight

_DIRECTIONS = 1024  # Drawing one for each node would cost more than propagating.


class ViewSettings(EmbeddingSettings):
    """The settings of a method that contrasts noisy views."""

    noise: Weight = Field(description="ε, the length of the noise that each layer gets.")
    contrast_weight: Weight = Field(description="Weight of the contrast between two views of each user and item.")
    contrast_temperature: Positive = Field(description="τ of that contrast.")
    contrast_rows: Annotated[Count, Field(ge=2)] = Field(description="Most users or items in one group of it.")
    reg_weight: NormWeight


def with_noise(layer: Tensor, length: float) -> Tensor:
    """Each row of `layer [nodes, d]` takes its z at random from a fresh draw of some."""
    count = min(len(layer), _DIRECTIONS)
    directions = to_length(torch.rand(count, layer.shape[1], device=layer.device), length)
    chosen = torch.randint(count, [len(layer)], device=layer.device)
    return layer.addcmul(layer.detach().sign(), directions.index_select(0, chosen))


def in_groups(places: Tensor, count: int) -> Tensor:
    """The places dealt at random into `count` groups of one size, `[count, size]`. The few left over sit out."""
    size = len(places) // count
    return places[torch.randperm(len(places), device=places.device)[: count * size]].view(count, size)


def unit_vectors(vectors: Tensor, groups: Tensor) -> Tensor:
    """Those of `vectors [nodes, 1, d]` at the places `groups [count, size]`, at length 1: `[count, size, d]`."""
    return to_length(vectors.flatten(1).index_select(0, groups.flatten()), 1.0).unflatten(0, groups.shape)


def contrast(views: Sequence[Tensor], places: Tensor, settings: ViewSettings) -> Tensor:
    """The mean InfoNCE between two views `[nodes, 1, d]` of the nodes at some distinct places.

    Its cost is the square of their number, so each node is set against its own group of at most `contrast_rows`.
    """
    groups = in_groups(places, math.ceil(len(places) / settings.contrast_rows))
    first, second = (unit_vectors(view, groups) for view in views)
    logits = first / settings.contrast_temperature @ second.mT
    own_place = torch.arange(groups.shape[1], device=groups.device).repeat(len(groups))
    return F.cross_entropy(logits.flatten(0, 1), own_place)
