"""The plain sentences that open an audit's page and end its command."""

import math

import numpy as np

from recbole_debias.auditing.findings import Audited, Findings
from recbole_debias.auditing.measuring import slots_of
from recbole_debias.evaluator.accuracy import CLEAR_GAP, LEAST_HITS, paired_gap
from recbole_debias.reporting.opening import Opening, opening, percent


def opening_of(findings: Findings) -> Opening:
    """Three sentences and a picture, with the first file as their subject."""
    top, n_items = findings.top, len(findings.past.item_ids)
    slots = {name: slots_of(one.lists.served.items[:, :top], n_items) for name, one in findings.audited.items()}
    recalls = None
    if findings.future:
        recalls = {name: one.metrics[f"recall@{top}"] for name, one in findings.audited.items()}
        if best := _best_reference(findings):
            recalls[f"the best simple reference, {best}"] = findings.references[best].metrics[f"recall@{top}"]
    return opening(findings.past.rows.popularity[1:], slots, top, recalls)


def verdict(findings: Findings) -> list[str]:
    """The opening, and then what limits its figures and who is served worst."""
    worst = [who_is_served_worst(name, one) for name, one in findings.audited.items()]
    return [*opening_of(findings).sentences, *cautions(findings), *worst]


def _best_reference(findings: Findings) -> str | None:
    return max(findings.references, key=lambda name: findings.references[name].recalls.mean(), default=None)


def cautions(findings: Findings) -> list[str]:
    """What a reader must know before trusting the accuracy."""
    future, best, lines = findings.future, _best_reference(findings), []
    if future is None:
        return []
    if not future.is_later:
        lines.append("The held-out likes are not later than the past, so expect other figures in service.")
    for name, one in findings.audited.items():
        recalls = one.lists.scored.recall(findings.top)
        if unserved := one.scored_users_with_no_list:
            lines.append(
                f"{name} has no list for {unserved:,} of the {len(recalls):,} users with likes to find, which count as "
                f"misses. It finds {recalls.sum() / (len(recalls) - unserved):.1%} of the likes of the others."
            )
        if (hits := np.count_nonzero(recalls)) < LEAST_HITS:
            lines.append(f"Only {hits} list(s) of {name} hold a later like, too few to measure its accuracy well.")
        elif best:
            reference = findings.references[best]
            gap, error = paired_gap(recalls[np.isin(future.users, reference.users)], reference.recalls)
            if gap and abs(gap) <= CLEAR_GAP * error:
                lines.append(f"The gap between {name} and {best} may be noise.")
    return lines


def who_is_served_worst(name: str, audited: Audited) -> str:
    """By recall where the future can tell, and otherwise by how far the lists' popularity is from the users' taste."""
    measured = [group for group in audited.taste_groups if group.get("recall_error") is not None]
    if len({group["recall"] for group in measured}) > 1:
        worst, *_, best = sorted(measured, key=lambda group: group["recall"])
        is_clear = best["recall"] - worst["recall"] > CLEAR_GAP * math.hypot(
            best["recall_error"], worst["recall_error"]
        )
        return (
            f"{name} serves users with {worst['taste']} taste worst: it finds {worst['recall']:.1%} of their held-out "
            f"likes, against {best['recall']:.1%} for {best['taste']} taste.{'' if is_clear else ' That may be noise.'}"
        )
    worst = max(audited.taste_groups, key=lambda group: abs(math.log(max(group["lift"], 1e-9))))
    size = f"{worst['lift']:.1f} times" if worst["lift"] >= 1 else percent(worst["lift"])
    return (
        f"{name} is furthest from the taste of {worst['taste']} users: the items that it shows them are {size} as "
        "popular as those that they like."
    )
