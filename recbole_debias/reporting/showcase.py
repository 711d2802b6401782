"""The top of a report: the most accurate method's test lists beside a foil's, at each position of the slider."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recbole_debias.evaluator import bias
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.lists import Lists, rank
from recbole_debias.evaluator.scorers import undialled_scorer
from recbole_debias.ranking.final_scores import as_served, same_for_all
from recbole_debias.reporting.dial_stops import PRICED_USERS, Stop, stops_of
from recbole_debias.reporting.findings import Findings
from recbole_debias.reporting.opening import Opening, gap, opening
from recbole_debias.reporting.statistics import baseline_of
from recbole_debias.trainer.run_folder import RunFolder

_REFERENCE_NAMES = {
    "bestsellers": "a list of bestsellers",
    "recent bestsellers": "a list of recent bestsellers",
    "EASE": "plain EASE",
}


class Named(NamedTuple):
    """Test lists, with their recall at the headline's length."""

    name: str
    lists: Lists
    recall: float


class View(NamedTuple):
    """What the page shows at one position of the slider."""

    opening: Opening
    lists: Lists
    budget: float | None = None
    cost: str = ""  # What the budget did to the test's recall, in words.


@dataclass
class Showcase:
    """Without a slider, there is one view."""

    name: str
    foil: Named  # What the method is held against.
    views: list[View]
    own: int  # The place of the view that the run itself has.
    caption: str
    table: pd.DataFrame | None  # The slider's positions, to be read without it.
    priced_users: int | None = None  # Where the other positions' prices come from a sample of the users, its size.


def showcase_of(findings: Findings, with_slider: bool) -> Showcase:
    """All of it is of the first seed's measured model."""
    best, k = findings.best, findings.k
    # In a comparison, the backbone may be all that tells two methods apart.
    name = best.name if len(findings.methods) > 1 else best.family.removesuffix(f" ({best.backbone})")
    foil, caption = _foil(findings, name), _caption(findings)

    def opening_of(lists: Lists, recall: float) -> Opening:
        slots = {name: bias.exposure(lists, k), foil.name: bias.exposure(foil.lists, k)}
        recalls = _best_reference(findings) | {foil.name: foil.recall, name: recall}
        return opening(findings.tested_rows.popularity[1:], slots, k, recalls)

    if with_slider and best.results[0].get("dial"):
        run = findings.open(best.folder)
        test = run.held_out()
        stops = stops_of(run, test, best.lists, k)
        if len(stops) > 1:
            recalls = [findings.recall_of(stop.lists, test) for stop in stops]
            views = [
                View(opening_of(stop.lists, recall), stop.lists, stop.budget, _cost(stop, recall, stops[0], recalls[0]))
                for stop, recall in zip(stops, recalls, strict=True)
            ]
            own = [stop.is_own for stop in stops].index(True)
            sample = PRICED_USERS if np.count_nonzero(findings.tested_rows.activity) > PRICED_USERS else None
            return Showcase(name, foil, views, own, caption, _stop_table(findings, stops, recalls), sample)
    return Showcase(name, foil, [View(opening_of(best.lists, best.recalls[0]), best.lists)], 0, caption, None)


def _cost(stop: Stop, recall: float, first: Stop, first_recall: float) -> str:
    if stop is first:
        return "no accuracy is spent"
    return f"the likes found in the test are {gap(recall, first_recall)} at {100 * first.budget:g}%"


def _foil(findings: Findings, name: str) -> Named:
    """The baseline or the runner-up; for a method alone, its weights without the dial, or else the bestsellers."""
    best = findings.best
    if others := [method for method in findings.methods if method is not best]:
        other = baseline_of(best, findings) or max(others, key=lambda method: method.scores(findings.metric).mean())
        return Named(other.name, other.lists, other.recalls[0])
    run = findings.open(best.folder)
    model, rows = run.model("measured")
    if best.results[0].get("dial"):
        foil_name, scorer = f"{name} without the dial", undialled_scorer(model, run.config, rows)
    else:
        foil_name = _REFERENCE_NAMES["bestsellers"]
        scorer = as_served(same_for_all(rows.popularity, run.config.device), run.config, rows)
    test = run.held_out()
    [lists] = rank([scorer], test, findings.k)
    return Named(foil_name, lists, findings.recall_of(lists, test))


def _best_reference(findings: Findings) -> dict[str, float]:
    """Those of the best method's own run, which were asked the same queries."""
    key, references = f"recall@{findings.k}", findings.best.results[0].get("references", {})
    recalls = {_REFERENCE_NAMES.get(name, name): metrics[key] for name, metrics in references.items() if key in metrics}
    return dict([max(recalls.items(), key=lambda named: named[1])]) if recalls else {}


def _caption(findings: Findings) -> str:
    best, rows = findings.best, findings.tested_rows
    args = RunFolder(best.folder).settings()["eval_args"]
    held_out = "the ones that came later" if findings.rows.is_by_time else "others, which were set aside"
    sentences = [
        f"The likes are the {rows.popularity.sum():,} that the tested model learned from. The recommendations are its "
        f"{len(best.lists.users):,} lists of {findings.k} for the users of the test.",
        f"The held-out likes are {held_out}; the model never saw them.",
    ]
    if (allowed := np.count_nonzero(rows.is_allowed[1:])) < rows.shape[1] - 1:
        sentences.append(
            f"A stock or block list let only {allowed:,} of the {rows.shape[1] - 1:,} items be recommended, while the "
            "shares are of all items."
        )
    if len(best.results) > 1:
        sentences.append("All this is of the first seed, while the results below are means over seeds.")
    if args["mode"]["test"] != "full":
        sentences.append(f"Each list ranks a few candidates, not all items (mode {args['mode']['test']}).")
    if args["protocol"] == "dice":
        sentences.append("In accuracy, a user with no held-out like counts as 0.")
    if best.results[0].get("refit"):
        sentences.append("The model that serves was trained again on all likes, so its lists differ.")
    return " ".join(sentences)


def _stop_table(findings: Findings, stops: list[Stop], recalls: list[float]) -> pd.DataFrame:
    k, chosen_by = findings.k, Accuracy.standing_for(findings.best.results[0]["valid_metric"]).key
    return pd.DataFrame(
        {
            "accuracy budget": f"{100 * stop.budget:g}%" + (" (this run)" if stop.is_own else ""),
            f"{chosen_by} on validation": f"{stop.point.score:.4f}",
            f"recall@{k}": f"{recall:.4f}",
            f"topshare@{k}": f"{bias.exposure_top_share(stop.lists, k):.4f}",
            f"coverage@{k}": f"{bias.coverage(stop.lists, k):.4f}",
        }
        for stop, recall in zip(stops, recalls, strict=True)
    )
