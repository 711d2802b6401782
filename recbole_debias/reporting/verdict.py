"""The report's opening, in plain words."""

import numpy as np

from recbole_debias.evaluator import bias
from recbole_debias.reporting.findings import Findings, Method
from recbole_debias.reporting.statistics import LEVEL, Difference, paired_p


def verdict(findings: Findings, differences: dict[str, Difference]) -> list[str]:
    summary, lines = findings.summary, []
    if findings.methods:
        lines += _about_the_runs(findings, differences)
    else:
        lines.append("Nothing has been tested yet.")
    if "status" in summary and (missing := int(summary["status"].isin(["failed", "not run"]).sum())):
        lines.append(f"{missing} of {len(summary)} runs failed or have not run; they are not in these figures.")
    return lines


def _about_the_runs(findings: Findings, differences: dict[str, Difference]) -> list[str]:
    metric = findings.metric
    best = max(findings.methods, key=lambda method: method.scores(metric).mean())
    score, lists = f"test {metric} of {best.scores(metric).mean():.4f}", best.lists
    if findings.kind == "search":
        winner = findings.summary[findings.summary["winner"]].iloc[0]
        point = ", ".join(
            f"{key} = {winner[key]:.4g}" if isinstance(winner[key], float) else f"{key} = {winner[key]}"
            for key in findings.searched
        )
        lines = [
            f"The best of {len(findings.summary)} trials on validation has {point}. Tested once, it has a {score}."
        ]
    elif findings.kind == "run" and "conclusion" in best.results[0]:
        lines = list(best.results[0]["conclusion"])
    else:
        lines = [f"{best.name} {'is the most accurate, with' if len(findings.methods) > 1 else 'has'} a {score}."]
    others = [one for one in findings.methods if one is not best and np.array_equal(one.lists.users, lists.users)]
    if others:
        second = max(others, key=lambda method: method.scores(metric).mean())
        if paired_p(np.mean(best.by_user, 0), np.mean(second.by_user, 0)) * len(others) >= LEVEL:
            lines.append(f"{second.name} is not clearly behind it, at {second.scores(metric).mean():.4f}.")
    groups: dict[str, list[str]] = {}
    backbones = {method.name: method.backbone for method in findings.methods}
    for name, found in differences.items():
        outcome = (
            "Not clearly different from" if found.p >= LEVEL else "Better than" if found.gain > 0 else "Worse than"
        )
        own, other = backbones[name], backbones[found.baseline]
        baseline = f"{found.baseline}, on another backbone" if own and other and own != other else findings.baseline
        groups.setdefault(f"{outcome} {baseline}", []).append(f"{name} {found.gain:+.1%}")
    lines += [f"{outcome}: {', '.join(names)}." for outcome, names in sorted(groups.items())]
    wanted = lists.popularity[lists.targets.indices].mean()
    shown = best.mean_over_seeds(bias.average_popularity, findings.k)
    lines.append(
        f"The items that {best.name} recommends have {shown:,.0f} training rows on average; "
        f"those that its users liked in the test part have {wanted:,.0f}."
    )
    if findings.kind == "run":
        return [*lines, "One run cannot show that debiasing helps: compare it with Vanilla and PopNeg."]
    return _beside_references(findings, best, lines) + _on_the_terms(findings)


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


def _on_the_terms(findings: Findings) -> list[str]:
    result, lines = findings.methods[0].results[0], []
    if dial := result.get("dial"):
        lines.append(
            f"Every run ranks through the dial, with an accuracy budget of {100 * dial['accuracy_budget']:g}%."
        )
    if with_prior := [
        one.name for one in findings.methods if any("prior_weight" in run["choices"] for run in one.results)
    ]:
        lines.append(f"The item prior ranks beside {', '.join(with_prior)}.")
    if count := result.get("new_users", {}).get("count"):
        lines.append(f"{count:,} user(s) of the test part had no history, and are not in these figures.")
    return lines
