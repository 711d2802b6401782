"""Backbones turn ids into vectors, one for each cause that a method wants. They are found by name in the registry."""

from recbole_debias.model.backbones.base import Backbone, BackboneSettings

__all__ = ["Backbone", "BackboneSettings"]
