"""What the results come to, in plain words."""

import numpy as np

from recbole_debias.evaluator import bias
from recbole_debias.reporting.findings import Findings, Method
from recbole_debias.reporting.statistics import LEVEL, Difference, paired_p


def verdict(findings: Findings, differences: dict[str, Difference]) -> list[str]:
    """The sentences that a study prints, and that the page shows after its opening."""
    summary, lines = findings.summary, []
    if findings.methods:
        lines += _about_the_runs(findings, differences)
    else:
        lines.append("Nothing has been tested yet.")
    if "status" in summary and (missing := int(summary["status"].isin(["failed", "not run"]).sum())):
        lines.append(f"{missing} of {len(summary)} runs failed or have not run; they are not in these figures.")
    return lines


def _about_the_runs(findings: Findings, differences: dict[str, Difference]) -> list[str]:
    best = findings.best
    lines = [
        *_headline(findings, best),
        *_on_the_runner_up(findings, best),
        *_against_the_baseline(findings, differences),
        _on_popularity(findings, best),
    ]
    if findings.kind == "run":
        return [*lines, "One run cannot show that debiasing helps: compare it with Vanilla and PopNeg."]
    return _beside_references(findings, best, lines) + _on_the_terms(findings)


def _headline(findings: Findings, best: Method) -> list[str]:
    score = f"test {findings.metric} of {best.scores(findings.metric).mean():.4f}"
    if findings.kind == "search":
        winner = findings.summary[findings.summary["winner"]].iloc[0]
        point = ", ".join(
            f"{key} = {winner[key]:.4g}" if isinstance(winner[key], float) else f"{key} = {winner[key]}"
            for key in findings.searched
        )
        return [f"The best of {len(findings.summary)} trials on validation has {point}. Tested once, it has a {score}."]
    if findings.kind == "run" and "conclusion" in best.results[0]:
        return list(best.results[0]["conclusion"])
    if len(findings.methods) > 1:
        return [f"{best.name} is the most accurate, with a {score}."]
    return [f"{best.name} has a {score}."]


def _on_the_runner_up(findings: Findings, best: Method) -> list[str]:
    others = [one for one in findings.methods if one is not best and np.array_equal(one.lists.users, best.lists.users)]
    if not others:
        return []
    second = max(others, key=lambda method: method.scores(findings.metric).mean())
    corrected_p = paired_p(best.by_user(findings.metric), second.by_user(findings.metric)) * len(others)
    if corrected_p < LEVEL:
        return []
    return [f"{second.name} is not clearly behind it, at {second.scores(findings.metric).mean():.4f}."]


def _against_the_baseline(findings: Findings, differences: dict[str, Difference]) -> list[str]:
    groups: dict[str, list[str]] = {}
    backbones = {method.name: method.backbone for method in findings.methods}
    for name, found in differences.items():
        if found.p >= LEVEL:
            outcome = "Not clearly different from"
        else:
            outcome = "Better than" if found.gain > 0 else "Worse than"
        own, other = backbones[name], backbones[found.baseline]
        baseline = f"{found.baseline}, on another backbone" if own and other and own != other else findings.baseline
        groups.setdefault(f"{outcome} {baseline}", []).append(f"{name} {found.gain:+.1%}")
    return [f"{outcome}: {', '.join(names)}." for outcome, names in sorted(groups.items())]


def _on_popularity(findings: Findings, best: Method) -> str:
    wanted = best.lists.popularity[best.lists.targets.indices].mean()
    shown = best.mean_over_seeds(bias.average_popularity, findings.k)
    return (
        f"The items that {best.name} recommends have {shown:,.0f} training rows on average; "
        f"those that its users liked in the test part have {wanted:,.0f}."
    )


def _beside_references(findings: Findings, best: Method, lines: list[str]) -> list[str]:
    """If a reference wins, that comes first."""
    scores = {
        name: metrics[findings.metric] for name, metrics in findings.references.items() if findings.metric in metrics
    }
    if not scores:
        return lines
    name = max(scores, key=scores.__getitem__)
    if scores[name] > best.scores(findings.metric).mean():
        return [f"A simple reference wins: {name} has a test {findings.metric} of {scores[name]:.4f}.", *lines]
    return [*lines, f"The best simple reference, {name}, has {scores[name]:.4f}."]


def _on_the_dial(findings: Findings) -> list[str]:
    names_by_budget: dict[float | None, list[str]] = {}
    for method in findings.methods:
        dial = method.results[0].get("dial")
        names_by_budget.setdefault(dial["accuracy_budget"] if dial else None, []).append(method.name)
    if len(names_by_budget) > 1:
        terms = [
            f"{'no dial' if budget is None else f'an accuracy budget of {100 * budget:g}%'} for {', '.join(names)}"
            for budget, names in names_by_budget.items()
        ]
        return [f"The runs do not rank on equal terms: {'; '.join(terms)}."]
    [budget] = names_by_budget
    if budget is None:
        return []
    return [f"Every run ranks through the dial, with an accuracy budget of {100 * budget:g}%."]


def _on_the_terms(findings: Findings) -> list[str]:
    """What a reader must know to compare the figures: the dial, the item prior and users who were left out."""
    result, lines = findings.methods[0].results[0], _on_the_dial(findings)
    if len(trials := set(findings.summary.get("trials", [0]))) == 1 and (count := trials.pop()):
        lines.append(f"Each model's settings are the best of {count} trials on validation.")
    if with_prior := [
        one.name for one in findings.methods if any("prior_weight" in run["choices"] for run in one.results)
    ]:
        lines.append(f"The item prior ranks beside {', '.join(with_prior)}.")
    if count := result.get("new_users", {}).get("count"):
        lines.append(f"{count:,} user(s) of the test part had no history, and are not in these figures.")
    return lines
