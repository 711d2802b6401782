"""The simple recommenders of every run, made from the past alone and tested on the future beside the given lists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recbole_debias.auditing.future import Future
from recbole_debias.auditing.measuring import is_accuracy, top_share_of
from recbole_debias.auditing.past import Past
from recbole_debias.config import Config
from recbole_debias.data.queries import Queries, everyone
from recbole_debias.data.rows import Part, Rows
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.references import reference_scorers
from recbole_debias.ranking.dial import Setting, unpriced_dial
from recbole_debias.ranking.final_scores import Scorer
from recbole_debias.ranking.shortlists import shortlist

_MOST_USERS = 8192  # A reference scores every item for each user, so it gets a sample of a larger audience.
_CHOICE_SHARE = 0.1


@dataclass(frozen=True)
class Reference:
    """One reference's figures."""

    metrics: dict[str, float]
    users: np.ndarray  # Those that its accuracy was measured on.
    recalls: np.ndarray  # Of each of them, at the audit's length.


def measure_references(
    config: Config,
    past: Past,
    future: Future,
    audience: np.ndarray,
    metrics: Sequence[str],
    lengths: Sequence[int],
    top: int,
) -> dict[str, Reference]:
    """Like the given lists, a reference serves only the `audience`, and misses all likes of other users."""
    rows = past.rows
    asked = everyone(config, rows)
    served = asked.take(np.isin(asked.users, audience))
    scored = served.take(np.isin(served.users, future.users))
    served_share = len(scored) / len(future.users)
    served, scored = served.sample(_MOST_USERS), scored.sample(_MOST_USERS)
    targets = future.likes[scored.users]

    def measured(scorer: Scorer) -> Reference:
        no_dial = unpriced_dial(Setting(), rows, config.device)
        scored_items, served_items = (shortlist(scorer, no_dial, one, max(lengths)).items for one in (scored, served))
        values = {
            f"{name}@{k}": served_share * float(Accuracy(name, k).by_query(scored_items, targets).mean())
            for name in filter(is_accuracy, metrics)
            for k in lengths
        }
        values |= {f"topshare@{k}": top_share_of(served_items[:, :k], len(past.item_ids)) for k in lengths}
        return Reference(values, scored.users, Accuracy("recall", top).by_query(scored_items, targets))

    valid, before = _held_out_of_the_past(config, rows)
    return {name: measured(scorer) for name, scorer in reference_scorers(config, valid, before, rows)}


def _held_out_of_the_past(config: Config, rows: Rows) -> tuple[Queries, Rows]:
    """Queries to choose the references' settings on, and the rows before them.

    They ask for the latest tenth of the likes, or for a random tenth where there are no times.
    """
    likes = np.random.default_rng(config.typed.seed_of_split).permutation(np.flatnonzero(rows.liked))
    if rows.time is not None:
        likes = likes[np.argsort(np.nan_to_num(rows.time[likes], nan=-np.inf), kind="stable")]
    part = rows.part.copy()
    part[likes[len(likes) - int(_CHOICE_SHARE * len(likes)) :]] = Part.VALID
    before = replace(rows, part=part)
    asked = everyone(config, before)
    targets = before.matrix(before.likes(Part.VALID))[asked.users]
    has_targets = np.diff(targets.indptr) > 0
    if not has_targets.any():  # Asked for the hidden items, all settings score 0, and so the first is taken.
        return replace(asked, targets=before.train[asked.users]), before
    return replace(asked, targets=targets).take(has_targets), before
