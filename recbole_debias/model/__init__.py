"""Backbones, shared losses, and one file a method. A method is registered by its file in `properties/model`."""
