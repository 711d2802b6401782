"""Which of the given candidates `rerank` may show."""

import logging

import numpy as np
import pandas as pd

from recbole_debias.auditing.given_lists import GivenLists
from recbole_debias.auditing.past import Past
from recbole_debias.data.catalogue import read_item_ids
from recbole_debias.data.reading.matching import match_ids
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import Settings

logger = logging.getLogger(__name__)


def allowed(lists: GivenLists, past: Past, settings: Settings, exclude_known: bool) -> GivenLists:
    """The lists within `candidates`, without `blocked`, and if asked without what their user liked or disliked."""
    reasons = {}
    if settings.candidates is not None:
        is_candidate = _are_named("candidates", read_item_ids(settings.candidates, settings), lists, past)
        reasons["are not among the candidates"] = ~is_candidate[lists.items]
    if settings.blocked is not None:
        is_blocked = _are_named("blocked", read_item_ids(settings.blocked, settings), lists, past)
        reasons["are blocked"] = is_blocked[lists.items]
    if exclude_known:
        reasons["their user has liked or disliked"] = lists.are_among(past.rows.matrix(np.ones_like(past.rows.liked)))
    if not reasons:
        return lists
    for reason, left_out in reasons.items():
        logger.info("  Left out %s row(s) of items that %s.", f"{np.count_nonzero(left_out):,}", reason)
    lists = lists.only(~np.any(list(reasons.values()), axis=0))
    if not lists.lengths[lists.with_history].any():
        raise InputError(f"Nothing is left of the lists without the items that {' or that '.join(reasons)}.")
    return lists


def _are_named(setting: str, named: list[str], lists: GivenLists, past: Past) -> np.ndarray:
    """For each item of the lists' numbering, is it among the ids, as the lists or as the data set write them."""
    ids = pd.Index(named, dtype=object)
    in_lists, in_past = match_ids(ids, lists.item_ids[1:]).numbers, match_ids(ids, past.item_ids).numbers
    if len(unknown := ids[(in_lists == 0) & (in_past == 0)]):
        message = "%s of the %s ids in '%s' are in neither the lists nor the data, such as '%s'."
        logger.warning(message, f"{len(unknown):,}", f"{len(ids):,}", setting, unknown[0])
    is_named = np.zeros(len(lists.item_ids), bool)
    is_named[in_lists] = is_named[in_past] = True
    return is_named
