"""Metrics of lists, whoever made them."""

from recbole_debias.evaluator.lists import Lists, smaller_is_better

__all__ = ["Lists", "smaller_is_better"]
