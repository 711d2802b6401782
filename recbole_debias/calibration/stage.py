"""The dial of one model: chosen on validation, carried to a model that is trained again, and set to a budget."""

from typing import Any

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.calibration.likelihood import Fit, fit_setting
from recbole_debias.calibration.tracing import trace_curve
from recbole_debias.config import Config
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.queries import everyone
from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.scorers import undialled_scorer
from recbole_debias.model.ranker import Choices
from recbole_debias.ranking.curve import Curve, Curves
from recbole_debias.ranking.dial import Dial, unpriced_dial
from recbole_debias.ranking.final_scores import Scorer
from recbole_debias.ranking.prices import work_out

_FIT_QUERIES, _FIT_ROUNDS = 2048, 2  # Enough for three coefficients.
_ROUGH_QUERIES = 512


def _fit(model: Any, choices: Choices | None, scorer: Scorer, valid: HeldOut, most: int, rounds: int) -> Fit:
    # An inner product must stay one, to be exported. Of any other score the scale is not known.
    ranker = ranker_of(model, valid.config, valid.training)
    is_inner_product = ranker.is_inner_product(ranker.choices if choices is None else choices)
    queries = valid.asked.sample(most)
    return fit_setting(
        scorer, queries, valid.training, may_take_log=not is_inner_product, rounds=rounds, device=valid.config.device
    )


def rough_dial(model: Any, valid: HeldOut) -> Dial:
    """For early stopping. Without it, a model that drifts towards rare items would stop at its first epoch."""
    scorer = undialled_scorer(model, valid.config, valid.training)
    fit = _fit(model, None, scorer, valid, _ROUGH_QUERIES, rounds=1)
    return unpriced_dial(fit.setting, valid.training, valid.config.device)


def measure_curve(model: Any, valid: HeldOut, choices: Choices | None = None) -> Curve:
    """The curve of the model's scores under `choices`, by default its own."""
    config, rows = valid.config, valid.training
    scorer = undialled_scorer(model, config, rows, choices)
    fit = _fit(model, choices, scorer, valid, _FIT_QUERIES, _FIT_ROUNDS)
    accuracy = Accuracy.standing_for(config.typed.valid_metric)
    return trace_curve(scorer, fit, valid.asked, everyone(config, rows), rows, accuracy, config.device)


def dial_for(model: Any, config: Config, rows: Rows, curve: Curve, choices: Choices | None = None) -> Dial:
    """The point of the curve that `accuracy_budget` buys, with counts, ages and prices from this model's own rows."""
    setting = curve.within(config.typed.accuracy_budget).setting
    if not setting.price:  # Only a price needs everyone's lists, and a sequential model's histories are large.
        return unpriced_dial(setting, rows, config.device)
    scorer = undialled_scorer(model, config, rows, choices)
    return work_out(setting, scorer, everyone(config, rows), rows, curve.k, config.device)


def set_dial(model: Any, config: Config, rows: Rows, curves: Curves | None) -> None:
    """From now on the model ranks through the dial that the curves and the budget give; with no curves, without one."""
    model.dial = curves and dial_for(model, config, rows, curves.lists)
    model.dial_curves = curves
