"""All that evaluation, serving and reports may ask of a trained model, with the plainest answer to each question."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

Choices = dict[str, Any]  # Values of the settings that only affect ranking.
Judge = Callable[[Sequence[Choices]], list[float]]  # The validation score of each candidate; higher is better.
# From a block of users `[B]`, their listed items `[B, k]` and those items' scores, to the named parts of the scores.
ScoreParts = Callable[[np.ndarray, np.ndarray, np.ndarray], dict[str, np.ndarray]]


def grid(options: Mapping[str, Sequence[Any]]) -> list[Choices]:
    """Every combination of the candidates of some settings."""
    return [dict(zip(options, values, strict=True)) for values in itertools.product(*options.values())]


class Ranker:
    """The ranking side of a model. Ours are rankers themselves, and `ranker_of` wraps any other in one.

    Attributes:
        ranking_settings: The settings that list candidates, of which validation chooses one.
        ranks_from_history: Whether `score_users` takes histories that the model was not trained on.
        choices: The value in use of each setting that is chosen on validation.
        dial: The `Dial` that the lists go through, or `None`.
        dial_curves: The `Curves` that validation showed of the dial, or `None`.
    """

    ranking_settings: ClassVar[tuple[str, ...]] = ()
    ranks_from_history: ClassVar[bool] = False
    choices: Choices
    dial: Any = None
    dial_curves: Any = None

    def scorer(self, choices: Choices) -> Callable[[Interaction], Tensor]:
        """A function from a block of queries to the model's own scores `[B, items]`, before the dial."""
        raise NotImplementedError

    def score_users(self, choices: Choices, histories: csr_array | None) -> Callable[[Tensor], Tensor]:
        """A function from a block of user ids to scores `[B, items]`. Given `histories`, an id is a row of those."""
        raise NotImplementedError

    def is_inner_product(self, choices: Choices) -> bool:
        """Whether the score under these choices is the product of the two `ranking_factors`."""
        return False

    def ranking_factors(self, choices: Choices, histories: csr_array | None = None) -> tuple[Tensor, Tensor]:
        """A vector for each user, or for each row of `histories`, and a vector for each item."""
        raise NotImplementedError

    def why_no_vectors(self, name: str) -> str:
        """The message for a user who asks for vectors where the ranking is no inner product."""
        return f"{name} does not rank by an inner product of a user and an item vector. Use recommend."

    def score_parts(self, histories: csr_array | None) -> ScoreParts:
        """A function that gives the parts which add up to each listed score. Most models have none.

        As in `score_users`, it takes user ids or, given `histories`, rows of those.
        """
        return lambda users, items, scores: {}

    def cause_vectors(self) -> np.ndarray | None:
        """Each item's interest and conformity vectors, `[items, 2, d]`, if the model tells the two apart."""
        return None

    def candidates(self, name: str) -> list[Any]:
        """The values that the settings list for one of `choices`; none where it is searched for freely."""
        return []

    @property
    def prior_is_optional(self) -> bool:
        """Whether validation decides if the item prior is used at all."""
        return False

    def without_prior(self) -> Choices | None:
        """The choices under which the model ranks alone, or `None` if no item prior ranks beside it."""
        return None

    def drop_prior(self) -> None:
        """Rank without the item prior from now on."""

    def choose_each_epoch(self, judge: Judge) -> None:
        """Set `choices` to the candidates that `judge` scores highest."""

    def choose_after_training(self, judge: Judge) -> None:
        """Make the choices that are too costly to make in each epoch."""

    def finish_training(self) -> None:
        """Work out whatever the final choices need, so that it is stored with the weights."""
