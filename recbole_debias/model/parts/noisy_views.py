"""Noisy views of a backbone's vectors and the contrast between them, as in SimGCL (Yu et al., SIGIR 2022).

Each layer e gets `ε sign(e) z / |z|`, with z uniform on [0, 1). On a backbone without layers, the output gets it.
"""

import math
from collections.abc import Callable
from typing import Annotated, Protocol, runtime_checkable

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from recbole_debias.model.backbones.base import Backbone
from recbole_debias.model.embedding import EmbeddingSettings, NormWeight
from recbole_debias.model.parts.losses import info_nce
from recbole_debias.settings.schema import Count, Positive, Weight

Perturb = Callable[[Tensor, float], Tensor]  # From a layer `[nodes, d]` and the scale it is kept at, to the noisy one.


class ViewSettings(EmbeddingSettings):
    """The settings of a method that contrasts noisy views."""

    noise: Weight = Field(description="ε, the length of the noise that each layer gets.")
    contrast_weight: Weight = Field(description="Weight of the contrast between two views of each user and item.")
    contrast_temperature: Positive = Field(description="τ of that contrast.")
    contrast_rows: Annotated[Count, Field(ge=2)] = Field(description="Most users or items in one group of it.")
    reg_weight: NormWeight


@runtime_checkable
class Layered(Protocol):
    """A backbone that can put noise between its layers."""

    def leave_out_table(self) -> None:
        """From now on, a node's vector is the mean of the propagated layers alone."""

    def noisy_layers(self, nodes: Tensor, predicted: Tensor | None, perturb: Perturb) -> Tensor:
        """`Backbone.layers`, with each layer perturbed before the next is made from it."""

    def views(self, nodes: Tensor, predicted: Tensor | None, perturbs: list[Perturb]) -> Tensor:
        """The plain vectors, and then the mean of `noisy_layers` for each perturbation: `[nodes, 1 + views, d]`."""


def leave_out_table(backbone: Backbone) -> None:
    """These methods rank by the propagated layers alone, where there are any."""
    if isinstance(backbone, Layered):
        backbone.leave_out_table()


def noisy_layers(backbone: Backbone, nodes: Tensor, predicted: Tensor | None, noise: float) -> Tensor:
    """The layers of one noisy pass, `[layers, nodes, d]`. Their mean is its output."""
    if isinstance(backbone, Layered):
        return backbone.noisy_layers(nodes, predicted, _Noise(noise)).squeeze(2)
    return _Noise(noise)(backbone(nodes, predicted).squeeze(1), 1.0)[None]


def plain_and_two_views(backbone: Backbone, nodes: Tensor, predicted: Tensor | None, noise: float) -> Tensor:
    """The output without noise, and that of two noisy passes: `[nodes, 3, d]`."""
    first, second = _Noise(noise), _Noise(noise)
    if isinstance(backbone, Layered):
        return backbone.views(nodes, predicted, [first, second])
    plain = backbone(nodes, predicted).squeeze(1)
    return torch.stack([plain, first(plain, 1.0), second(plain, 1.0)], 1)


class _Noise:
    """The noise of one pass. Drawing costs more than propagating, so each layer shuffles the rows of one draw."""

    def __init__(self, length: float) -> None:
        self.length = length
        self.directions: Tensor | None = None

    def __call__(self, layer: Tensor, scale: float) -> Tensor:
        if self.directions is None:
            self.directions = F.normalize(torch.rand_like(layer), dim=1)
        shuffled = self.directions.index_select(0, torch.randperm(len(layer), device=layer.device))
        return layer.add(shuffled.mul_(layer.detach().sign()), alpha=self.length * scale)


def in_groups(views: Tensor, places: Tensor, count: int) -> tuple[Tensor, ...]:
    """The `views` at some places, dealt at random into `count` groups of nearly one size."""
    shuffled = places[torch.randperm(len(places), device=places.device)]
    return views.index_select(0, shuffled).tensor_split(count)


def contrast(views: Tensor, places: Tensor, settings: ViewSettings) -> Tensor:
    """The mean InfoNCE between the two `views [nodes, 2, d]` of the nodes at some distinct places.

    Its cost is the square of their number, so each node is set against its own group of at most `contrast_rows`.
    """
    groups = in_groups(views, places, math.ceil(len(places) / settings.contrast_rows))
    losses = [info_nce(group[:, 0], group[:, 1], settings.contrast_temperature) for group in groups]
    return torch.cat(losses).mean()
