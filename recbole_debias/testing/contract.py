"""What every model must do."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction
from torch.testing import assert_close

import recbole_debias
from recbole_debias import registry
from recbole_debias.config import Config
from recbole_debias.data.rows import PARTS
from recbole_debias.errors import InputError
from recbole_debias.evaluator.metrics import list_held_out
from recbole_debias.testing.building import QUICK, pairs, rows_of, same_weights, trained
from recbole_debias.testing.made_up import planted, walks, write_parts

_PAIR = ["user_id", "item_id"]


class Case(NamedTuple):
    """One model with one choice of settings."""

    model: Any
    settings: dict[str, Any]

    def __str__(self) -> str:
        name = getattr(self.model, "__name__", self.model)
        return "-".join([name, *(f"{key}={getattr(value, '__name__', value)}" for key, value in self.settings.items())])

    def briefly(self, epochs: int) -> dict[str, Any]:
        """Its settings for a few short epochs, for a test that does not need it to learn."""
        has_steps = "steps_per_epoch" in Config(self.model, config_dict=self.settings).typed.model_fields_set
        few_steps = {"steps_per_epoch": 16} if has_steps else {}
        return few_steps | self.settings | {"epochs": epochs}


class ModelContract:
    """Inherit from this in a class whose name starts with `Test`, and set `model`. pytest then runs these tests on it.

    Attributes:
        model: The class, or any other way to name a model.
        settings: Settings for all the tests. Unless they name a backbone, the model is tested on each of ours.
        least_recall: The Recall@20 to reach on the planted pattern. A random list has 0.18, and 0.38 on sequences.

    Example:
        >>> class TestPopNeg(ModelContract):
        ...     model = "PopNeg"
        ...     settings = {"embedding_size": 16}
        >>> [case.settings["backbone"] for case in TestPopNeg.cases()]
        ['MF', 'LightGCN']
    """

    model: ClassVar[Any]
    settings: ClassVar[dict[str, Any]] = {}
    least_recall: ClassVar[float] = 0.7

    @classmethod
    def cases(cls) -> list[Case]:
        """What each test runs on. Override it to test several models, or several variants of one."""
        if "backbone" in cls.settings or Config(cls.model, config_dict=cls.settings).backbone is None:
            return [Case(cls.model, cls.settings)]
        return [Case(cls.model, cls.settings | {"backbone": name}) for name in registry.backbones.shipped]

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "case" in metafunc.fixturenames:
            metafunc.parametrize("case", self.cases(), ids=str)

    def test_its_settings_rebuild_themselves_and_a_misspelt_one_is_refused(self, case: Case) -> None:
        config = Config(case.model, config_dict=case.settings)
        assert Config(case.model, config_dict=config.settings).settings == config.settings
        if not config.takes_any_key:
            with pytest.raises(InputError, match="Did you mean 'learning_rate'"):
                config["learning_rte"] = 0.1

    def test_learns_a_planted_pattern_and_reloads(self, case: Case, tmp_path: Path) -> None:
        data = walks() if Config(case.model, config_dict=case.settings).is_sequential else planted()
        settings: dict[str, Any] = QUICK | {"epochs": 12, "stopping_step": 12} | case.settings
        result = recbole_debias.run(case.model, data, output=tmp_path / "run", **settings)
        assert result["test_result"]["recall@20"] > self.least_recall
        assert recbole_debias.evaluate(result["output"], threads=1, use_gpu=False) == result["test_result"]

    def test_repeats_under_a_seed(self, case: Case) -> None:
        settings = case.briefly(1) | {"split_seed": 0, "threads": 2}
        (first, test), (again, _), (other, _) = (
            trained(case.model, planted(), **settings | {"seed": seed}) for seed in (1, 1, 2)
        )
        assert same_weights(first.model, again.model)
        assert first.evaluate(test) == again.evaluate(test)
        if list(first.model.parameters()):  # A model in closed form draws nothing.
            assert not same_weights(first.model, other.model)

    def test_scores_alike_singly_and_in_blocks_and_lists_the_highest(self, case: Case) -> None:
        trainer, test = trained(case.model, planted(), **case.briefly(1))
        model, n_users, n_items = trainer.model, 7, test.dataset.item_num
        queries = test.queries[:n_users]
        every_pair = queries.repeat_interleave(n_items)
        every_pair.update(Interaction({"item_id": torch.arange(n_items).repeat(n_users)}))
        with torch.no_grad():
            scores = model.full_sort_predict(queries).view(n_users, n_items)
            assert_close(model.predict(every_pair).view(n_users, n_items), scores, atol=1e-4, rtol=1e-4)

        scores[torch.from_numpy(test.hidden[test.users[:n_users]].toarray() > 0)] = -torch.inf
        scores[:, 0] = -torch.inf  # Item 0 is RecBole's padding.
        listed = torch.from_numpy(list_held_out(model, test).items[:n_users]).long()
        assert_close(scores.gather(1, listed), scores.topk(listed.shape[1]).values, atol=1e-4, rtol=1e-4)

    def test_other_test_rows_change_nothing_that_is_learned(self, case: Case, tmp_path: Path) -> None:
        clicks = planted()
        rows = rows_of(clicks, case.model, **case.settings)
        parts = {name: clicks.merge(pd.DataFrame(pairs(rows, part), columns=_PAIR)) for name, part in PARTS.items()}
        other_parts = parts | {"test": _with_other_items(parts["test"], clicks)}
        (one, test), (other, other_test) = (
            trained(case.model, write_parts(tmp_path / name, **files), **case.briefly(2))
            for name, files in (("a", parts), ("b", other_parts))
        )
        assert same_weights(one.model, other.model)
        assert getattr(one.model, "choices", None) == getattr(other.model, "choices", None)
        assert one.best_valid_result == other.best_valid_result
        assert one.evaluate(test) != other.evaluate(other_test)


def _with_other_items(test: pd.DataFrame, clicks: pd.DataFrame) -> pd.DataFrame:
    """Some of the test rows, each with an item that its user never clicked."""
    swapped = test.assign(item_id=test["item_id"].to_numpy()[::-1])[:150].drop_duplicates(_PAIR)
    is_clicked = pd.MultiIndex.from_frame(swapped[_PAIR]).isin(pd.MultiIndex.from_frame(clicks[_PAIR]))
    return swapped[~is_clicked]
