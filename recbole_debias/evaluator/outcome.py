"""Testing a trained model: its lists, the same weights without the dial, and the users who have no history."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from recbole_debias.config import Config
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.groups import by_group
from recbole_debias.evaluator.lists import rank, rank_queries
from recbole_debias.evaluator.metrics import Scored, list_held_out, report, scored
from recbole_debias.evaluator.scorers import with_and_without_dial
from recbole_debias.ranking.curve import Curve
from recbole_debias.ranking.dial import Setting
from recbole_debias.ranking.final_scores import fallback_scorer


@dataclass
class Outcome:
    """All that testing a model has shown."""

    config: Config
    rows: Rows
    test: Scored
    groups: dict[str, Any] | None  # Of a sequential model.
    new_users: int
    new_users_result: dict[str, float] | None  # That of the fallback, which is what they get.
    undialled: Scored | None
    curve: Curve | None

    @classmethod
    def of(cls, model: Any, test: HeldOut) -> Self:
        """Test `model`."""
        config, k = test.config, max(test.config.typed.topk)
        undialled: Scored | None
        if model.dial and model.dial.setting != Setting():
            lists, undialled_lists = rank(with_and_without_dial(model.eval(), config, test.training), test, k)
            own, undialled = scored(lists, test), scored(undialled_lists, test)
        else:
            lists = list_held_out(model, test)
            own = scored(lists, test)
            undialled = own if model.dial else None
        new_users_result = None
        if len(test.new_users):
            fallback = fallback_scorer(test.training, model.dial, config.device)
            new_users_result = report(rank_queries([fallback], test.asked_of_new_users(), test, k)[0], test)
        return cls(
            config=config,
            rows=test.dataset.rows,
            test=own,
            groups=by_group(lists, test) if config.is_sequential else None,
            new_users=len(test.new_users),
            new_users_result=new_users_result,
            undialled=undialled,
            curve=model.dial_curves and model.dial_curves.lists,
        )

    def as_plain(self) -> dict[str, Any]:
        """Its part of `result.json`."""
        plain: dict[str, Any] = {
            "test_result": self.test.metrics,
            "test_queries": len(self.test.by_query),
            "new_users": {"count": self.new_users, "test_result": self.new_users_result},
            "dial": None,
        }
        if self.groups:
            plain["test_groups"] = self.groups
        if self.curve and self.undialled:
            budget = self.config.typed.accuracy_budget
            plain["dial"] = {
                "accuracy_budget": budget,
                "setting": asdict(self.curve.within(budget).setting),
                "test_result_without": self.undialled.metrics,
                "curve": [
                    {key: round(getattr(point, key), 4) for key in ("cost", "score", "gini", "top_share")}
                    for point in self.curve.points
                ],
            }
        return plain
