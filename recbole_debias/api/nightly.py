"""Keeping a run up to date."""


def update() -> None:
    """Train again on newer data with an earlier run's choices."""
    raise NotImplementedError
