"""The scores of any trained model, ours or RecBole's, as they are ranked."""

from typing import Any

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.model.ranker import Choices
from recbole_debias.ranking.final_scores import Scorer, as_served, dial_of, scoring_once


def scorer_of(model: Any, config: Config, rows: Rows) -> Scorer:
    """The final scores of a model that was trained on `rows`: its own, through its dial if it has one."""
    return as_served(_own_scorer(model, config, rows, None), config, rows, dial_of(model))


def undialled_scorer(model: Any, config: Config, rows: Rows, choices: Choices | None = None) -> Scorer:
    """The model's scores under `choices`, by default its own, as they rank with no dial."""
    return as_served(_own_scorer(model, config, rows, choices), config, rows)


def with_and_without_dial(model: Any, config: Config, rows: Rows) -> list[Scorer]:
    """`scorer_of` and `undialled_scorer`, which share the model's work if they are ranked together."""
    own = scoring_once(_own_scorer(model, config, rows, None))
    return [as_served(own, config, rows, dial_of(model)), as_served(own, config, rows)]


def _own_scorer(model: Any, config: Config, rows: Rows, choices: Choices | None) -> Scorer:
    ranker = ranker_of(model, config, rows)
    return ranker.scorer(ranker.choices if choices is None else choices)
