"""What only affects ranking is chosen on validation, with no more training: a model's candidates, and its dial."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.calibration.stage import measure_curve, rough_dial
from recbole_debias.data.held_out import HeldOut
from recbole_debias.evaluator.lists import rank
from recbole_debias.evaluator.metrics import measure
from recbole_debias.evaluator.scorers import undialled_scorer
from recbole_debias.model.ranker import Choices, Judge, Ranker
from recbole_debias.ranking.curve import Curves
from recbole_debias.ranking.final_scores import Scorer, finished

logger = logging.getLogger(__name__)

_CHOICE_USERS = 8192  # Candidates are compared on the same users, so a sample tells them apart well.


class Chosen(NamedTuple):
    """What validation decided, for a model that is trained again on more rows."""

    epochs: int
    choices: Choices
    curves: Curves | None


def score_epoch(model: Any, valid: HeldOut) -> float:
    """The early-stopping metric, after the choices that are made each epoch."""
    config, settings, rows = valid.config, valid.config.typed, valid.training
    ranker = ranker_of(model, config, rows)
    ranker.choose_each_epoch(_judge_for(ranker, valid))
    scorer = undialled_scorer(ranker, config, rows)
    if settings.dial and settings.epochs > 1:
        scorer = finished(scorer, rows, rough_dial(ranker, valid), config.device)
    [score] = _valid_scores([scorer], valid, settings.valid_users)
    return score


def choose_after_training(model: Any, valid: HeldOut) -> Curves | None:
    """Leave the final choices in the model, and return the dial's curves if the run has a dial."""
    ranker = ranker_of(model, valid.config, valid.training)
    ranker.choose_after_training(_judge_for(ranker, valid))
    curves = measure_curves(ranker, valid) if valid.config.typed.dial else None
    if ranker.prior_is_optional:
        curves = _keep_prior_if_it_helps(ranker, valid, curves)
    _log_choices(ranker)
    return curves


def measure_curves(model: Any, valid: HeldOut) -> Curves:
    """The dial's curve for the model's lists and, beside the item prior, for its vectors alone."""
    alone = ranker_of(model, valid.config, valid.training).without_prior()
    return Curves(measure_curve(model, valid), None if alone is None else measure_curve(model, valid, alone))


def _valid_scores(scorers: Sequence[Scorer], valid: HeldOut, most_users: int) -> list[float]:
    key = valid.config.typed.valid_metric.lower()
    name, k = key.split("@")
    return [measure(lists, valid, [name], [int(k)])[key] for lists in rank(scorers, valid, int(k), most_users)]


def _judge_for(ranker: Ranker, valid: HeldOut) -> Judge:
    return lambda candidates: _merits(ranker, valid, [ranker.choices | choices for choices in candidates])


def _merits(ranker: Ranker, valid: HeldOut, candidates: Sequence[Choices]) -> list[float]:
    """Undialled validation scores, signed so that higher is better."""
    config = valid.config
    scorers = [undialled_scorer(ranker, config, valid.training, choices) for choices in candidates]
    scores = _valid_scores(scorers, valid, min(_CHOICE_USERS, config.typed.valid_users))
    return scores if config["valid_metric_bigger"] else [-score for score in scores]


def _keep_prior_if_it_helps(ranker: Ranker, valid: HeldOut, curves: Curves | None) -> Curves | None:
    """Returns the curves of whichever ranking stays."""
    if curves and curves.vectors:
        beside, alone = curves.lists.points[0].score, curves.vectors.points[0].score
    else:
        beside, alone = _merits(ranker, valid, [ranker.choices, ranker.without_prior() or {}])
    message = "Validation has %.4f with the item prior and %.4f without, so it is %s."
    logger.info(message, abs(beside), abs(alone), "used" if beside > alone else "left out")
    if beside > alone:
        return curves
    ranker.drop_prior()
    return Curves(curves.vectors) if curves and curves.vectors else None


def _log_choices(ranker: Ranker) -> None:
    for name, value in ranker.choices.items():
        candidates = ranker.candidates(name)
        if len(candidates) == 1:
            continue
        logger.info("Chosen on validation: %s = %s", name, value)
        if candidates and isinstance(value, float) and value == max(candidates) > 1:
            logger.warning("That is the largest candidate for %s; a larger one may do better.", name)
