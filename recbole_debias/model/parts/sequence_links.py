"""The item-to-item weights B of SLIST (Choi et al., WWW 2021): the `SLIST` model, and the prior of sequential models.

B minimises   α |X - X' B|² + (1 - α) |T - S' B|² + λ |B|²

X has a row of items for each user. Each training event but a user's first gives a row of S, the items before it, and a
row of T, the event and the items after it. An item that lies n places further from that cut weighs exp(-n / δ). X' and
S' have each row divided by its sum to the power e. A history weighs its items in the same way, and scores as `s B`.

The authors invert an items × items matrix. Here each item is regressed on its nearest other items alone.
"""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array, diags_array, vstack
from torch import Tensor

from recbole_debias.data.rows import Part
from recbole_debias.data.sequences import timelines
from recbole_debias.data.training_rows import TrainingRows
from recbole_debias.errors import require_memory
from recbole_debias.model.parts.ease import EaseSettings, ItemLinks
from recbole_debias.model.parts.item_links import SparseSolver, in_short_histories, most_neighbours
from recbole_debias.model.parts.ladder import Ladder
from recbole_debias.model.parts.neighbourhoods import Neighbourhoods
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.settings.schema import Listed, Positive, Share

_SPANS_KEPT = 3  # In training, an item that weighs under exp(-3), or 5%, is left out.
_BYTES_AN_ENTRY = 64  # Of S and T, with their copies while they are built and transposed.
_SHRINKAGE = 2.0  # In mean entries. It keeps a single shared user from making a rare item everyone's nearest.


class SlistSettings(EaseSettings):
    """The settings of SLIST. λ, e and the popularity discount go by the names that they have for EASE."""

    slist_alpha: Share = Field(description="SLIST's α: the weight of likes in any order, against that of what is next.")
    slist_train_span: Annotated[Positive, Field(le=100)] = Field(
        description="SLIST's δ in training: an item's weight falls by a factor of e over so many events."
    )
    slist_history_span: Annotated[list[Positive], Listed, Field(min_length=1)] = Field(
        description="The same for the history that is ranked for: candidates."
    )


class SlistSolver(SparseSolver):
    """The regressions of SLIST. The nearest items are shared between values of λ."""

    usual_reg = 10.0

    def __init__(self, settings: SlistSettings, rows: TrainingRows, device: torch.device) -> None:
        self.device = device
        inputs, targets = inputs_and_targets(settings, rows)
        diagonal = np.bincount(inputs.indices, inputs.data**2, minlength=rows.shape[1])
        scale = (diagonal + _SHRINKAGE * inputs.data.mean()) ** -0.5
        self._neighbourhoods = Neighbourhoods(inputs, inputs, scale, most_neighbours(rows.popularity), targets)
        self._order, self._ridge_by_count = np.arange(rows.shape[1], dtype=np.int32), np.zeros(rows.shape[1])


def inputs_and_targets(settings: SlistSettings, rows: TrainingRows) -> tuple[csr_array, csr_array]:
    """X' over S', and X over T, with each row times the root of its weight in the loss."""
    table, span = rows.table, settings.slist_train_span
    order, earlier = timelines(table, table.likes(Part.TRAIN))
    items, later = table.item[order], rows.activity[table.user[order]] - 1 - earlier
    cuts = np.flatnonzero(earlier > 0)
    reach = math.ceil(_SPANS_KEPT * span)
    before, after = np.minimum(earlier[cuts], reach), np.minimum(later[cuts] + 1, reach)
    require_memory(int(before.sum()) * _BYTES_AN_ENTRY, "SLIST's table of histories", "Lower slist_train_span.")

    def fading(nearest: np.ndarray, counts: np.ndarray, direction: int) -> csr_array:
        row, distance = np.nonzero(np.arange(reach) < counts[:, None])
        weights = np.exp(-distance / span).astype(np.float32)
        return csr_array((weights, (row, items[nearest[row] + direction * distance])), (len(cuts), rows.shape[1]))

    likes = in_short_histories(rows.train)
    inputs = vstack([likes, fading(cuts - 1, before, -1)], format="csr")
    targets = vstack([likes, fading(cuts, after, 1)], format="csr")
    roots = np.sqrt(np.repeat([settings.slist_alpha, 1 - settings.slist_alpha], [likes.shape[0], len(cuts)]))
    scales = roots * np.maximum(inputs.sum(1), 1) ** -settings.ease_user_exponent
    return (
        (diags_array(scales.astype(np.float32)) @ inputs).sorted_indices(),
        diags_array(roots.astype(np.float32)) @ targets,
    )


class SequenceLinks(ItemLinks):
    """SLIST's links, with the span of a history as one more choice."""

    settings: SlistSettings

    def __init__(self, settings: SlistSettings, rows: TrainingRows, device: torch.device) -> None:
        super().__init__(settings, rows, device)
        self._form = SlistSolver

    def _new_solver(self) -> SlistSolver:
        return SlistSolver(self.settings, self.rows, self.device)

    def first_choices(self) -> Choices:
        spans = sorted(self.settings.slist_history_span)
        return super().first_choices() | {"slist_history_span": spans[len(spans) // 2]}

    def choose_span(self, judge: Judge) -> Choices:
        """The first choices, with the span that is best under them. It hardly depends on λ or the discount."""
        first = self.first_choices()
        span, _ = Ladder.trying_all(self.settings.slist_history_span).climb(
            lambda spans: judge([first | {"slist_history_span": span} for span in spans])
        )
        return first | {"slist_history_span": span}

    def score_histories(self, choices: Choices, histories: Tensor, lengths: Tensor) -> Tensor:
        """The scores `[B, items]` after histories `[B, width]` that are padded on the right."""
        items, counts = histories.cpu().numpy(), lengths.cpu().numpy()
        row, position = items.nonzero()
        weights = np.exp((position + 1 - counts[row]) / choices["slist_history_span"]).astype(np.float32)
        weighted = csr_array((weights, (row, items[row, position])), (len(items), self.rows.shape[1]))
        return self.score_users(choices, weighted)(torch.arange(len(items)))
