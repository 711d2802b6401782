"""Working with the lists of another recommender."""


def audit() -> None:
    """Report on lists from any system."""
    raise NotImplementedError


def rerank() -> None:
    """Put another system's candidates through the dial."""
    raise NotImplementedError
