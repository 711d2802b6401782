"""What each metric means, for a reader who does not know the field."""

from collections.abc import Iterable
from typing import NamedTuple

from recbole_debias import registry
from recbole_debias.adapter.metric_tables import registered_name


class Term(NamedTuple):
    """A metric in plain words."""

    name: str
    meaning: str
    better: str  # `higher` or `lower`
    symbol: str  # What papers and our settings call it.


_HIGHER, _LOWER = "higher", "lower"
_TERMS = (
    Term("Likes found", "The share of a user's held-out likes that are in their list.", _HIGHER, "Recall"),
    Term("Lists with a hit", "The share of the lists that hold at least one held-out like.", _HIGHER, "Hit"),
    Term("Ranking quality", "How near the top of a list the held-out likes are; 1 is the best order.", _HIGHER, "NDCG"),
    Term("Slots that hit", "The share of a list's slots that hold a held-out like.", _HIGHER, "Precision"),
    Term("First hit", "One divided by the place of a list's first held-out like, or 0 with none.", _HIGHER, "MRR"),
    Term("Hits near the top", "The share of hits in a list down to each held-out like, averaged.", _HIGHER, "MAP"),
    Term("Popularity of picks", "How many likes a recommended item already has, on average.", _LOWER, "ARP"),
    Term("Niche share", "The share of a list that goes to niche items.", _HIGHER, "APLT"),
    Term("Catalogue shown", "The share of the items that are in at least one list.", _HIGHER, "Coverage"),
    Term("Unevenness", "0 if all items are recommended equally often, and near 1 if a few get all.", _LOWER, "Gini"),
    Term("Top 1% share", "The share of all slots that the most recommended 1% of the items take.", _LOWER, "TopShare"),
    Term("Exposure gap", "How much popular and niche items differ in their chance of being shown.", _LOWER, "PopRSP"),
    Term(
        "Opportunity gap", "How much popular and niche items differ in reaching those who like them.", _LOWER, "PopREO"
    ),
    Term("Popular likes found", "The share of a user's held-out popular likes in their list.", _HIGHER, "HeadRecall"),
    Term("Niche likes found", "The share of a user's held-out niche likes in their list.", _HIGHER, "TailRecall"),
    Term("Bestseller overlap", "How much a list overlaps the bestsellers; at 1 they are the same.", _LOWER, "IOU"),
    Term("Popularity of picks", "How many likes a recommended item already has.", _LOWER, "AveragePopularity"),
    Term("Catalogue shown", "The share of the items in any list, as RecBole counts them.", _HIGHER, "ItemCoverage"),
    Term("Unevenness", "How unevenly the items are recommended, as RecBole counts them.", _LOWER, "GiniIndex"),
    Term("Rare share", "The share of a list that goes to the least liked items.", _HIGHER, "TailPercentage"),
    Term("Variety", "The entropy of the recommendations for each item that is shown.", _HIGHER, "ShannonEntropy"),
)
_BY_KEY = {term.symbol.lower(): term for term in _TERMS}


def term_for(key: str) -> Term | None:
    """The term of a key such as `recall@20`, or `None` if the text is no metric's key."""
    metric, _, length = key.partition("@")
    if not length.isdigit():
        return None
    term = _BY_KEY.get(metric) or _outside_term(metric)
    return term._replace(symbol=f"{term.symbol}@{length}")


def _outside_term(metric: str) -> Term:
    """A user's own metric is explained by the first line of its docstring."""
    name = registered_name(metric)
    if name is None:
        return Term(metric, "An outside metric, whose code this report was not given.", "", metric)
    function = registry.metrics.get(name)
    meaning = (function.__doc__ or "An outside metric.").strip().splitlines()[0]
    return Term(name, meaning, _LOWER if getattr(function, "smaller", False) else _HIGHER, name)


def terms_for(keys: Iterable[str]) -> list[Term]:
    """The terms of those `keys` that are metrics, each once."""
    return [term for key in dict.fromkeys(keys) if (term := term_for(key))]
