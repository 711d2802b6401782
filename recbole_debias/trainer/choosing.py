"""What only affects ranking is chosen on validation, with no more training: a model's candidates, and its dial."""

import logging
from collections.abc import Sequence
from typing import Any

from recbole_debias.calibration.stage import measure_curve, rough_dial
from recbole_debias.data.held_out import HeldOut
from recbole_debias.evaluator.lists import rank
from recbole_debias.evaluator.metrics import measure
from recbole_debias.evaluator.scorers import undialled_scorer
from recbole_debias.model.base import Model
from recbole_debias.model.ranker import Choices, Judge
from recbole_debias.ranking.curve import Curves
from recbole_debias.ranking.final_scores import Scorer, finished

logger = logging.getLogger(__name__)

_CHOICE_USERS = 8192  # Candidates are compared on the same users, so a sample tells them apart well.


def _valid_scores(scorers: Sequence[Scorer], valid: HeldOut, most_users: int) -> list[float]:
    key = valid.config["valid_metric"].lower()
    name, k = key.split("@")
    return [measure(lists, valid, [name], [int(k)])[key] for lists in rank(scorers, valid, int(k), most_users)]


def _judge_for(model: Model, valid: HeldOut) -> Judge:
    return lambda candidates: _merits(model, valid, [model.choices | choices for choices in candidates])


def _merits(model: Model, valid: HeldOut, candidates: Sequence[Choices]) -> list[float]:
    """Undialled validation scores, signed so that higher is better."""
    config = valid.config
    scorers = [undialled_scorer(model, config, valid.training, choices) for choices in candidates]
    scores = _valid_scores(scorers, valid, min(_CHOICE_USERS, config["valid_users"]))
    return scores if config["valid_metric_bigger"] else [-score for score in scores]


def score_epoch(model: Any, valid: HeldOut) -> float:
    """The early-stopping metric, after the choices that are made each epoch."""
    config, rows = valid.config, valid.training
    if isinstance(model, Model):
        model.choose_each_epoch(_judge_for(model, valid))
    scorer = undialled_scorer(model, config, rows)
    if config["dial"] and config["epochs"] > 1:
        scorer = finished(scorer, rows, rough_dial(model, valid), config["device"])
    return _valid_scores([scorer], valid, config["valid_users"])[0]


def choose_after_training(model: Any, valid: HeldOut) -> Curves | None:
    """Leaves the final choices in the model. Returns the dial's curves, if the run has a dial."""
    config = valid.config
    if isinstance(model, Model):
        model.choose_after_training(_judge_for(model, valid))
    curves = measure_curves(model, valid) if config["dial"] else None
    if config["item_prior"] == "auto":
        curves = _keep_prior_if_it_helps(model, valid, curves)
    for name, value in getattr(model, "choices", {}).items():
        if (options := config[name]) == "auto" or len(options) > 1:
            logger.info("Chosen on validation: %s = %s", name, value)
            if options != "auto" and isinstance(value, float) and value == max(options) > 1:
                logger.warning("That is the largest candidate for %s; a larger one may do better.", name)
    return curves


def measure_curves(model: Any, valid: HeldOut) -> Curves:
    alone = model.without_prior() if isinstance(model, Model) else None
    return Curves(measure_curve(model, valid), None if alone is None else measure_curve(model, valid, alone))


def _keep_prior_if_it_helps(model: Any, valid: HeldOut, curves: Curves | None) -> Curves | None:
    if curves and curves.vectors:
        beside, alone = curves.lists.points[0].score, curves.vectors.points[0].score
    else:
        beside, alone = _merits(model, valid, [model.choices, model.without_prior()])
    message = "Validation has %.4f with the item prior and %.4f without, so it is %s."
    logger.info(message, abs(beside), abs(alone), "used" if beside > alone else "left out")
    if beside > alone:
        return curves
    model.drop_prior()
    return Curves(curves.vectors) if curves and curves.vectors else None
