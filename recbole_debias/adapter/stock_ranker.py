"""A model of RecBole or Recbole-Debias behind the `Ranker` interface, so that shared code treats all models alike."""

from collections.abc import Callable
from typing import Any

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_debias.adapter.stock_scoring import stock_scorer
from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.model.ranker import Choices, Ranker


def ranker_of(model: Any, config: Config, rows: Rows) -> Ranker:
    """The ranking side of any model that was built from `config` and trained on `rows`."""
    return model if isinstance(model, Ranker) else StockRanker(model, config, rows.shape[1])


class StockRanker(Ranker):
    """Such a model has scores and nothing to choose. Its dial is kept on the model, so wrappers need not be kept."""

    def __init__(self, model: Any, config: Config, n_items: int) -> None:
        self.model, self.config, self.n_items = model, config, n_items
        self.choices = {}

    @property
    def dial(self) -> Any:
        return getattr(self.model, "dial", None)

    @dial.setter
    def dial(self, dial: Any) -> None:
        self.model.dial = dial

    @property
    def dial_curves(self) -> Any:
        return getattr(self.model, "dial_curves", None)

    @dial_curves.setter
    def dial_curves(self, curves: Any) -> None:
        self.model.dial_curves = curves

    def scorer(self, choices: Choices) -> Callable[[Interaction], Tensor]:
        return stock_scorer(self.model, self.config, self.n_items)

    def why_no_vectors(self, name: str) -> str:
        return f"RecBole's {name} does not hand over vectors. Our Vanilla, BPR on MF or LightGCN, does."
