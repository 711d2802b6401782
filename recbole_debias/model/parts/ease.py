"""EASE with a popularity discount: the `PopEASE` model, and the item prior of the others.

score = (X B)_ui · max(p_i, 1)^-a, with the links B of `item_links.py`
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.data.training_rows import TrainingRows
from recbole_debias.model.parts.item_links import (
    TIE_BREAK,
    Links,
    LinkSolver,
    SparseSolver,
    solver_class,
    stored_solver_class,
)
from recbole_debias.model.parts.ladder import Ladder
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.settings.schema import Candidates, Group, Share

_REGS = [digit * 10.0**power for power in range(7) for digit in (1, 3)]
_DISCOUNTS = Ladder([step / 20 for step in range(41)], first=[0.0, 0.25, 0.5, 0.75, 1.0], reach=2)
_STORED = "links/"  # Begins the names of what a model's state holds of the links.

CandidatesOrAuto = Literal["auto"] | Candidates


class EaseSettings(Group):
    """The settings of PopEASE and of the item prior."""

    ease_reg: CandidatesOrAuto = Field(description="PopEASE's λ: candidates, or `auto` to search from 1 upwards.")
    ease_discount: CandidatesOrAuto = Field(
        description="PopEASE's exponent of the popularity discount: candidates, or `auto` to search from 0 to 2."
    )
    ease_user_exponent: Share = Field(description="A user's row is scaled by their count to minus this power.")


class _Solved(NamedTuple):
    reg: float
    links: Links
    of_trained_users: Callable[[Tensor], Tensor]  # A block of user ids to their scores before the discount.


class ItemLinks:
    """The links of one model: chosen on validation, solved when first needed, and stored once training is over."""

    def __init__(self, settings: EaseSettings, rows: TrainingRows, device: torch.device) -> None:
        self.settings, self.rows, self.device = settings, rows, device
        self.counts = torch.from_numpy(np.maximum(rows.popularity, 1)).to(self.device, torch.float32)
        self._form = solver_class(rows.shape[1])
        self._solver: LinkSolver | None = None
        self._solved: _Solved | None = None
        self._is_final = False

    @property
    def regs(self) -> Ladder:
        given = self.settings.ease_reg
        return Ladder(_REGS, first=[self._form.usual_reg]) if given == "auto" else Ladder.trying_all(given)

    @property
    def discounts(self) -> Ladder:
        given = self.settings.ease_discount
        return _DISCOUNTS if given == "auto" else Ladder.trying_all(given)

    def first_choices(self) -> Choices:
        """The choices that hold until validation has made any."""
        return {"ease_reg": self.regs.first[0], "ease_discount": self.discounts.first[0]}

    def choose(self, judge: Judge) -> Choices:
        """λ and the discount interact, so each λ is judged at its own best discount, sought near the best so far."""
        discounts, best_score = self.discounts, -np.inf
        best_choices, best_solved = self.first_choices(), None

        def score_of(reg: float) -> float:
            nonlocal discounts, best_score, best_choices, best_solved
            discount, score = discounts.climb(
                lambda values: self.judge_at(reg, judge, [{"ease_discount": value} for value in values])
            )
            if score > best_score:
                best_score, best_solved = score, self._solved
                best_choices = {"ease_reg": reg, "ease_discount": discount}
                discounts = discounts.around(discount)
            return score

        self.regs.climb_one_by_one(score_of)
        self._solved = best_solved
        return best_choices

    def choose_beside_model(self, judge: Judge, weights: Sequence[float]) -> Choices:
        """The prior is first tuned alone. Then the model's weight and the discount take turns, as both debias."""
        alone = self.choose(lambda group: judge([choices | {"prior_weight": 0} for choices in group]))
        reg, discount = alone["ease_reg"], alone["ease_discount"]
        scores: dict[tuple[float, float], float] = {}

        def scores_of(discounts: Sequence[float], weights: Sequence[float]) -> list[float]:
            pairs = list(itertools.product(discounts, weights))
            if untried := [pair for pair in pairs if pair not in scores]:
                candidates = [{"ease_discount": a, "prior_weight": k} for a, k in untried]
                scores.update(zip(untried, self.judge_at(reg, judge, candidates), strict=True))
            return [scores[pair] for pair in pairs]

        weight_ladder = Ladder(sorted(weights), first=weights)
        while True:  # Each turn but the last raises the score.
            weight, before = weight_ladder.climb(functools.partial(scores_of, [discount]))
            discount, after = self.discounts.around(discount).climb(functools.partial(scores_of, weights=[weight]))
            if not after > before:
                return {"ease_reg": reg, "ease_discount": discount, "prior_weight": weight}
            weight_ladder = weight_ladder.around(weight)

    def judge_at(self, reg: float, judge: Judge, candidates: list[Choices]) -> list[float]:
        """The scores of candidates that share a λ. They are ranked block by block, so they share each product too."""
        solved = self._solve(reg)
        self._solved = solved._replace(of_trained_users=functools.lru_cache(maxsize=1)(solved.of_trained_users))
        try:
            return judge([{"ease_reg": reg} | choices for choices in candidates])
        finally:
            self._solved = solved

    def score_users(self, choices: Choices, histories: csr_array | None) -> Callable[[Tensor], Tensor]:
        """As `Ranker.score_users`."""
        solved, discount = self._solve(choices["ease_reg"]), self.counts ** -choices["ease_discount"]
        product = solved.of_trained_users if histories is None else functools.partial(_scores, solved.links, histories)
        tie_break = self.counts / self.counts.max() * (TIE_BREAK if issubclass(self._form, SparseSolver) else 0)
        return lambda users: torch.addcmul(tie_break, product(users), discount)

    def finish(self, choices: Choices) -> None:
        """From now on the state holds the links of these choices. Before, they would weigh on every checkpoint."""
        self._solve(choices["ease_reg"])
        self._solver, self._is_final = None, True

    def state(self) -> dict[str, Any]:
        """Tensors and plain values, for a model's `other_parameter`."""
        state: dict[str, Any] = {"is_sparse": issubclass(self._form, SparseSolver)}
        if self._is_final and self._solved:
            state |= {"reg": self._solved.reg, **self._solved.links.tensors()}
        return {_STORED + name: value for name, value in state.items()}

    def load_state(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Take what `state` gave out of a model's other parameters, and return the rest."""
        state = {name.removeprefix(_STORED): value for name, value in parameters.items() if name.startswith(_STORED)}
        form = stored_solver_class(state.get("is_sparse"))
        if form is not self._form:
            self._form, self._solver, self._solved = form, None, None
        self._is_final = "reg" in state
        if self._is_final:
            self._keep(state["reg"], form.links_class.from_tensors(state, self.rows.shape[1], self.device))
        return {name: value for name, value in parameters.items() if not name.startswith(_STORED)}

    def _solve(self, reg: float) -> _Solved:
        solved = self._solved  # Read once: another thread may replace it.
        if solved and solved.reg == reg:
            return solved
        self._solved = solved = None  # Freed before the next is made.
        solver = self._solver or self._new_solver()
        self._solver = solver
        return self._keep(reg, solver.solve(reg))

    def _new_solver(self) -> LinkSolver:
        return self._form(self.rows.train, self.settings.ease_user_exponent, self.device)

    def _keep(self, reg: float, links: Links) -> _Solved:
        self._solved = solved = _Solved(reg, links, functools.partial(_scores, links, self.rows.train))
        return solved


def _scores(links: Links, histories: csr_array, users: Tensor) -> Tensor:
    return links.scores(histories[users.cpu().numpy()])
