"""What `rerank` changed, in figures and in sentences."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from recbole_debias.auditing.dialling import Candidates, Choice, Evidence
from recbole_debias.auditing.measuring import spread_of
from recbole_debias.evaluator.accuracy import CLEAR_GAP, LEAST_HITS, paired_gap
from recbole_debias.ranking.dial import Setting


@dataclass(frozen=True)
class Halves:
    """The lists whose users have likes to find. The dial is chosen on one half, and tested on the other."""

    evidence: Evidence
    held_out: np.ndarray


def outcome(
    candidates: Candidates, choice: Choice, halves: Halves | None, budget: float | None, top: int
) -> dict[str, Any]:
    """The figures of the given lists' first items and of the new lists, with a `conclusion`."""
    everyone = candidates.lists.with_history
    before, after = candidates.unchanged(everyone), candidates.pool(choice.scores, everyone).best(choice.offsets)
    spread = [spread_of(items, candidates.n_known) for items in (before, after)]
    lines = [
        f"The most listed 1% of the items take {spread[1]['topshare']:.1%} of the slots, against "
        f"{spread[0]['topshare']:.1%} in the given top {top}. The lists show {spread[1]['coverage']:.0%} of the items, "
        f"against {spread[0]['coverage']:.0%}."
    ]
    figures = {
        "scale": choice.scale,
        "setting": asdict(choice.setting),
        "before": {f"{name}@{top}": value for name, value in spread[0].items()},
        "after": {f"{name}@{top}": value for name, value in spread[1].items()},
        "held_out": None,
    }
    if halves is None:
        lines.append("What that costs in accuracy was not measured, as no --future was given.")
    else:
        figures["held_out"], sentence = _on_held_out_users(candidates, choice, halves, top)
        lines += [sentence, _how_it_was_chosen(candidates, choice, halves.evidence, budget)]
    if choice.has_noise:
        lines.append("Users have such similar candidates that this top share took some random noise in the scores.")
    lengths = candidates.lists.lengths
    if lengths.max() <= top:
        lines.append(
            f"No list has over {top} candidates, so only their order could change. Give about ten times as many."
        )
    if short := np.count_nonzero(lengths < top):
        empty = np.count_nonzero(lengths == 0)
        lines.append(f"{short:,} user(s) have fewer than {top} candidates and get shorter lists; {empty:,} get none.")
    return figures | {"conclusion": lines}


def _on_held_out_users(candidates: Candidates, choice: Choice, halves: Halves, top: int) -> tuple[dict[str, Any], str]:
    chosen, accuracy = halves.held_out, halves.evidence.accuracy
    targets, key = halves.evidence.targets[candidates.lists.users[chosen]], f"{accuracy.name}@{top}"
    items = {
        "before": candidates.unchanged(chosen),
        "after": candidates.pool(choice.scores, chosen).best(choice.offsets),
    }
    by_user = {name: accuracy.by_query(one, targets) for name, one in items.items()}
    shares = {name: spread_of(one, candidates.n_known)["topshare"] for name, one in items.items()}
    gap, error = paired_gap(by_user["after"], by_user["before"])
    figures: dict[str, Any] = {"users": len(chosen), "gap_error": error}
    figures |= {name: {key: float(by_user[name].mean()), f"topshare@{top}": shares[name]} for name in items}

    before, after = by_user["before"].mean(), by_user["after"].mean()
    change = f" ({gap / before:+.0%})" if before and gap else ""
    sentence = (
        f"On {len(chosen):,} users whose later likes had no say in the choice, {key} goes from {before:.4f} to "
        f"{after:.4f}{change}, and the top share from {shares['before']:.1%} to {shares['after']:.1%}."
    )
    if gap and abs(gap) <= CLEAR_GAP * error:
        sentence += " That change in accuracy may be noise."
    return figures, sentence


def _how_it_was_chosen(candidates: Candidates, choice: Choice, evidence: Evidence, budget: float | None) -> str:
    users = f"{len(evidence.choosers):,} other users"
    if budget is None or choice.curve is None:
        return f"The dial was fitted to the {choice.scale} on {users}, and its price was set for the top share."
    if choice.setting == Setting():
        targets = evidence.targets[candidates.lists.users[evidence.choosers]]
        hits = np.count_nonzero(evidence.accuracy.by_query(candidates.unchanged(evidence.choosers), targets))
        reason = "no setting showed a clear gain, or more even lists within the accuracy budget"
        if hits < LEAST_HITS:
            reason = f"only {hits} lists hold a later like, too few to tell settings apart"
        return f"The lists are unchanged: on {users}, {reason}. --top_share spreads them whatever it costs."
    start, bought = choice.curve.points[0], choice.curve.within(budget)
    sentence = (
        f"The dial was fitted to the {choice.scale} on {users}. Without more concentration, their best "
        f"{evidence.accuracy.name} was {start.score:.4f}; the accuracy budget of {100 * budget:g}%"
    )
    if bought is start:
        return f"{sentence} bought no further spreading."
    return f"{sentence} bought more even lists, with {bought.score:.4f}."
