"""The few plain sentences that end a run. Bad news comes first."""

import numpy as np

from recbole_debias.evaluator.accuracy import CLEAR_GAP, LEAST_HITS, Accuracy, paired_gap
from recbole_debias.evaluator.metrics import Scored
from recbole_debias.evaluator.outcome import Outcome
from recbole_debias.evaluator.references import References
from recbole_debias.ranking.curve import Curve


def conclusion(outcome: Outcome, valid: Scored, references: References) -> list[str]:
    """The sentences, in the order in which they are shown."""
    lines = []
    hits = np.count_nonzero(valid.by_query)
    if hits < LEAST_HITS:
        lines.append(
            f"Validation cannot tell anything apart: only {hits} of its lists hold a held-out like. "
            "The choices made on it may be noise."
        )
    lines += _against_references(outcome, references)
    if outcome.undialled is outcome.test:
        lines.append("The dial changes nothing: validation showed no clear gain from it.")
    elif outcome.undialled:
        lines.append(
            f"Without the dial, the same weights have {outcome.undialled.by_query.mean():.4f}, "
            f"and those items take {outcome.undialled.top_share:.0%}."
        )
    if outcome.curve:
        lines.append(_what_the_budget_bought(outcome, outcome.curve))
    lines.append(_what_the_test_was(outcome))
    if outcome.new_users:
        lines.append(
            f"{outcome.new_users:,} user(s) of the test part had no history, and are not in these figures. "
            "They get what is popular now."
        )
    return lines


def _metric(outcome: Outcome) -> str:
    return Accuracy.standing_for(outcome.config.typed.valid_metric).key


def _against_references(outcome: Outcome, references: References) -> list[str]:
    model, own = outcome.config.model, outcome.test
    score = f"a test {_metric(outcome)} of {own.by_query.mean():.4f}"
    concentration = f"The most listed 1% of the items take {own.top_share:.0%} of its list slots"
    if not references:
        return [f"{model} has {score}.", f"{concentration}."]
    name, best = max(references.items(), key=lambda named: named[1].by_query.mean())
    gap, error = paired_gap(own.by_query, best.by_query)
    other = best.by_query.mean()
    size = f"{abs(gap) / other:.0%} " if other and abs(gap) >= 0.005 * other else ""
    if gap < 0:
        accuracy = f"{model} loses to a simple reference: it has {score}, {size}below the {other:.4f} of {name}."
    elif gap > 0:
        accuracy = f"{model} has {score}, {size}above the {other:.4f} of the best simple reference, {name}."
    else:
        accuracy = f"{model} has {score}, no more than the best simple reference, {name}."
    if gap and abs(gap) <= CLEAR_GAP * error:
        accuracy += " That gap may be noise."
    return [accuracy, f"{concentration}, against {best.top_share:.0%} for {name}."]


def _what_the_budget_bought(outcome: Outcome, curve: Curve) -> str:
    budget, start = outcome.config.typed.accuracy_budget, curve.points[0]
    if not budget:
        return "No accuracy was spent on spreading the lists; --accuracy_budget=0.05 would spend up to 5% of it."
    bought = curve.within(budget)
    if bought is start:
        return f"The accuracy budget of {100 * budget:g}% bought nothing that validation could show to be within it."
    return (
        f"On validation, the accuracy budget of {100 * budget:g}% took that share from {start.top_share:.0%} to "
        f"{bought.top_share:.0%}, and {_metric(outcome)} from {start.score:.4f} to {bought.score:.4f}."
    )


def _what_the_test_was(outcome: Outcome) -> str:
    if outcome.rows.is_by_time:
        return "The test was the real future: the model had seen only what came before it."
    if outcome.config.source.kind == "parts":
        return "The test part came with the data. Unless it is later than all training rows, it is not the real future."
    return "The test was a resampling of the past, not the real future, so expect other figures in service."
