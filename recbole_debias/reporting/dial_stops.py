"""The slider's positions: points of the curve that a run stored, and the test lists that each gives."""

from typing import NamedTuple

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.queries import everyone
from recbole_debias.evaluator.lists import Lists, rank
from recbole_debias.evaluator.scorers import undialled_scorer
from recbole_debias.ranking.curve import Curve, Point
from recbole_debias.ranking.dial import Dial, unpriced_dial
from recbole_debias.ranking.final_scores import as_served, scoring_once
from recbole_debias.ranking.prices import work_out
from recbole_debias.serving import Run

_BUDGETS = (0.0, 0.05, 0.1, 0.15, 0.25, 0.5)  # Each costs a pass over all users' scores, so there are few.
# As many as the curve was traced with. On 38,000 users, prices from all of them make a report three times as slow.
PRICED_USERS = 4096


class Stop(NamedTuple):
    """What one accuracy budget buys."""

    budget: float
    point: Point
    lists: Lists
    is_own: bool  # The budget that the run was trained with.


def stops_of(run: Run, test: HeldOut, own_lists: Lists, k: int) -> list[Stop]:
    """By rising budget. Validation alone decides which point a budget buys, just as in `evaluate`."""
    model, rows = run.model("measured")
    config, curve = run.config, model.dial_curves.lists
    (own_point, own_budget), *others = _budgets_by_point(curve, config.typed.accuracy_budget).items()
    stops = [Stop(own_budget, own_point, own_lists, is_own=True)]
    if not others:
        return stops
    undialled, users = undialled_scorer(model, config, rows), everyone(config, rows).sample(PRICED_USERS)

    def dial_at(point: Point) -> Dial:
        if not point.setting.price:
            return unpriced_dial(point.setting, rows, config.device)
        return work_out(point.setting, undialled, users, rows, curve.k, config.device)

    ranker = ranker_of(model, config, rows)
    own_scores = scoring_once(ranker.scorer(ranker.choices))
    ranked = rank([as_served(own_scores, config, rows, dial_at(point)) for point, _ in others], test, k)
    stops += [Stop(budget, point, lists, is_own=False) for (point, budget), lists in zip(others, ranked, strict=True)]
    return sorted(stops, key=lambda stop: stop.budget)


def _budgets_by_point(curve: Curve, own_budget: float) -> dict[Point, float]:
    """The run's own budget comes first. Of others that buy the same point, the least is kept."""
    budgets: dict[Point, float] = {}
    for budget in (own_budget, *_BUDGETS):
        budgets.setdefault(curve.within(budget), budget)
    return budgets
