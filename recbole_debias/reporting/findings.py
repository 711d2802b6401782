"""What a report is made from: the runs in a folder, grouped into the rows of the result table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.data.rows import Part, Rows
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.lists import Lists
from recbole_debias.outputs import recognises
from recbole_debias.serving import Run
from recbole_debias.trainer.run_folder import is_run_file
from recbole_debias.trainer.study_folder import StudyFolder

_MOST_MAPS = 2  # t-SNE takes seconds for each model.


@dataclass
class Method:
    """One model with one choice of settings, over its seeds. The vectors are those of the first seed."""

    name: str
    family: str
    point: dict[str, Any]
    causes: np.ndarray | None  # [items, 2, d]
    results: list[dict[str, Any]] = field(default_factory=list)
    lists_by_seed: list[Lists] = field(default_factory=list)
    by_user: list[np.ndarray] = field(default_factory=list)  # The headline metric, for each seed.

    @property
    def backbone(self) -> str | None:
        return self.results[0]["backbone"] or None

    @property
    def lists(self) -> Lists:
        """The first seed's, for examples and for what all seeds share: the users and their test items."""
        return self.lists_by_seed[0]

    def mean_over_seeds(self, measure: Callable[..., Any], *arguments: Any) -> Any:
        """The mean of `measure(lists, *arguments)`."""
        return np.mean([measure(lists, *arguments) for lists in self.lists_by_seed], axis=0)

    def scores(self, key: str) -> np.ndarray:
        """A test metric, for each seed."""
        return np.array([result["test_result"][key] for result in self.results])


@dataclass
class Findings:
    """All that one report shows."""

    kind: str  # run, comparison or search
    summary: pd.DataFrame  # A row for each run or trial.
    methods: list[Method] = field(default_factory=list)
    baseline: str | None = None
    searched: list[str] = field(default_factory=list)
    references: dict[str, dict[str, float]] = field(default_factory=dict)  # The test metrics of each.
    rows: Rows = field(init=False)
    metric: str = field(init=False)  # The headline: the validation metric if it is one of accuracy, else recall.
    valid_metric: str = field(init=False)

    @property
    def tested_rows(self) -> Rows:
        """Those that the tested models were trained on."""
        return self.rows.trained_on_for(Part.TEST)

    @property
    def k(self) -> int:
        """The list length of the headline metric."""
        return int(self.metric.partition("@")[2])

    def add(
        self, folder: Path, name: str | None = None, family: str = "", point: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Take in a finished run, and return its columns of the summary. A method's seeds come one after another."""
        run = Run(folder)
        result, lists = run.result, run.lists()
        accuracy = Accuracy.standing_for(result["valid_metric"])
        if not self.methods:
            self.rows, self.valid_metric, self.metric = run.rows, result["valid_metric"], accuracy.key
            self.references = result.get("references", {})
        name = name or result["model"] + (f" ({result['backbone']})" if result["backbone"] else "")
        if not self.methods or self.methods[-1].name != name:
            causes = None
            mapped = {method.results[0]["model"] for method in self.methods if method.causes is not None}
            if result["model"] not in mapped and len(mapped) < _MOST_MAPS:
                model, rows = run.model("measured")
                causes = ranker_of(model, run.config, rows).cause_vectors()
            self.methods.append(Method(name, family or name, point or {}, causes))
        by_user = accuracy.by_query(lists.items, lists.targets)
        result["test_result"].setdefault(self.metric, round(float(by_user.mean()), 4))
        self.methods[-1].results.append(result)
        self.methods[-1].lists_by_seed.append(lists)
        self.methods[-1].by_user.append(by_user)
        return {
            "best_epoch": result["best_epoch"],
            "valid_score": result["best_valid_score"],
            "seconds": result["seconds"]["total"],
            **result["test_result"],
        }


def kind_of(folder: Path) -> str:
    """`run`, `comparison` or `search`."""
    study = StudyFolder(folder)
    if recognises(is_run_file, folder / "run.json") or not study.file.exists():
        return "run"
    return str(study.read()["kind"])


def gather(folder: Path) -> Findings:
    """Read the run, the comparison or the search in `folder`."""
    if kind_of(folder) == "run":
        findings = Findings("run", pd.DataFrame())
        findings.summary = pd.DataFrame([findings.add(folder)])
        return findings
    state = StudyFolder(folder).read()
    return _comparison(folder, state) if state["kind"] == "comparison" else _search(folder, state)


def _comparison(folder: Path, state: dict[str, Any]) -> Findings:
    findings = Findings("comparison", pd.DataFrame(), baseline=state.get("baseline"))
    ended = {entry["folder"]: entry for entry in state["entries"]}
    table = []
    for place, run in state["plan"]["list of runs"].items():
        entry = ended.get(place, {"status": "not run", "error": None})
        line = {
            "name": run["name"],
            **{key: run["settings"].get(key) for key in ("model", "backbone", "seed")},
            "status": entry["status"],
        }
        if entry["status"] == "finished":
            line |= findings.add(folder / place, run["name"], run["family"], run["point"])
        table.append(line | {"folder": place, "error": entry["error"]})
    findings.summary = pd.DataFrame(table)
    findings.summary["error"] = findings.summary.pop("error")  # It becomes the last column.
    return findings


def _search(folder: Path, state: dict[str, Any]) -> Findings:
    """No trial has a test score; the winner's is in its run folder."""
    table = [
        {"trial": number, **{key: entry[key] for key in ("model", "seed", "status")}, **entry["point"]}
        | {key: entry[key] for key in ("valid_score", "epochs", "seconds")}
        | {"winner": number == state.get("winner"), "error": entry["error"]}
        for number, entry in enumerate(state["entries"])
    ]
    findings = Findings("search", pd.DataFrame(table), searched=list(state["plan"]["space"]))
    if "winner" in state and (folder / "best" / "result.json").exists():
        findings.add(folder / "best")
    return findings
