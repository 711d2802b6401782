"""What a report is made from: the runs in a folder, grouped into the rows of the result table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.rows import Part, Rows
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.lists import Lists, rank
from recbole_debias.evaluator.metrics import measure
from recbole_debias.evaluator.scorers import scorer_of
from recbole_debias.outputs import recognises
from recbole_debias.serving import Run
from recbole_debias.trainer.run_folder import RunFolder, is_run_file
from recbole_debias.trainer.study_folder import StudyFolder
from recbole_debias.trainer.updated_runs import measured_folder, whose_scores

_MOST_MAPS = 2  # t-SNE takes seconds for each model.


@dataclass
class Method:
    """One model with one choice of settings, over its seeds. The folder and the vectors are the first seed's."""

    name: str
    family: str
    point: dict[str, Any]
    folder: Path
    causes: np.ndarray | None  # [items, 2, d]
    results: list[dict[str, Any]] = field(default_factory=list)
    lists_by_seed: list[Lists] = field(default_factory=list)
    recalls: list[float] = field(default_factory=list)  # At the headline's length, for each seed.
    _by_user: dict[str, np.ndarray] = field(default_factory=dict)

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

    def by_user(self, key: str) -> np.ndarray:
        """A test metric of accuracy for each query, as the mean over the seeds."""
        if key not in self._by_user:
            accuracy = Accuracy.standing_for(key)
            self._by_user[key] = self.mean_over_seeds(lambda lists: accuracy.by_query(lists.items, lists.targets))
        return self._by_user[key]


@dataclass
class Findings:
    """All that one report shows."""

    kind: str  # `run`, `runs` for several run folders, `comparison` or `search`
    summary: pd.DataFrame  # A row for each run or trial.
    methods: list[Method] = field(default_factory=list)
    baseline: str | None = None
    columns: Sequence[str] = ()  # The metrics that were asked for in the LaTeX table, in lower case.
    searched: list[str] = field(default_factory=list)
    references: dict[str, dict[str, float]] = field(default_factory=dict)  # The test metrics of each.
    notices: list[str] = field(default_factory=list)  # What a reader must know before any figure.
    rows: Rows = field(init=False)
    metric: str = field(init=False)  # The headline: the validation metric if it is one of accuracy, else recall.
    valid_metric: str = field(init=False)
    _last_opened: Run | None = None

    @property
    def tested_rows(self) -> Rows:
        """Those that the tested models were trained on."""
        return self.rows.trained_on_for(Part.TEST)

    @property
    def k(self) -> int:
        """The list length of the headline metric."""
        return int(self.metric.partition("@")[2])

    @property
    def best(self) -> Method:
        """The most accurate method."""
        return max(self.methods, key=lambda method: method.scores(self.metric).mean())

    @property
    def keys(self) -> list[str]:
        """The test metrics that all runs have."""
        tested = [result["test_result"] for method in self.methods for result in method.results]
        return [key for key in tested[0] if all(key in metrics for metrics in tested)]

    def is_baseline(self, method: Method) -> bool:
        """The baseline may have run on several backbones or sweep values."""
        return self.baseline in (method.family, method.name)

    def open(self, folder: Path) -> Run:
        """The run in `folder`. Only the last one is kept, since a comparison's models may not fit in memory."""
        if self._last_opened is None or self._last_opened.folder.path != folder:
            self._last_opened = Run(folder)
        return self._last_opened

    def recall_of(self, lists: Lists, test: HeldOut) -> float:
        """Recall at the headline's length, by the run's own protocol."""
        return _measured(lists, test, Accuracy("recall", self.k))

    def add(
        self, folder: Path, name: str | None = None, family: str = "", point: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Take in a finished run, and return its columns of the summary. A method's seeds come one after another."""
        if notice := whose_scores(RunFolder(folder)):
            self.notices.append(f"{name}: {notice}" if name else notice)
        folder = measured_folder(RunFolder(folder)).path
        run = self.open(folder)
        result, test = run.result, run.held_out()
        model, rows = run.model("measured")
        if not self.methods:
            self.rows, self.valid_metric = run.rows, result["valid_metric"]
            self.metric = Accuracy.standing_for(self.valid_metric).key
        # Ranking is the slow step of a report, so the lists are no longer than its figures need.
        lengths = [int(key.partition("@")[2]) for key in self.columns if key in result["test_result"]]
        [lists] = rank([scorer_of(model, run.config, rows)], test, max([self.k, *lengths]))
        self.references = self.references or result.get("references", {})
        name = name or usual_name(result)
        if not self.methods or self.methods[-1].name != name:
            causes = None
            mapped = {method.results[0]["model"] for method in self.methods if method.causes is not None}
            if result["model"] not in mapped and len(mapped) < _MOST_MAPS:
                causes = ranker_of(model, run.config, rows).cause_vectors()
            self.methods.append(Method(name, family or name, point or {}, folder, causes))
        if self.metric not in result["test_result"]:
            headline = _measured(lists, test, Accuracy.standing_for(self.metric))
            result["test_result"][self.metric] = round(headline, 4)
        self.methods[-1].results.append(result)
        self.methods[-1].lists_by_seed.append(lists)
        self.methods[-1].recalls.append(self.recall_of(lists, test))
        return {
            "best_epoch": result["best_epoch"],
            "valid_score": result["best_valid_score"],
            "seconds": result["seconds"]["total"],
            **result["test_result"],
        }


def _measured(lists: Lists, test: HeldOut, accuracy: Accuracy) -> float:
    shortened = replace(lists, items=lists.items[:, : accuracy.k])  # RecBole's metrics expect just that length.
    return measure(shortened, test, [accuracy.name], [accuracy.k])[accuracy.key]


def usual_name(result: dict[str, Any]) -> str:
    """A run's model, with its backbone if it has one."""
    return str(result["model"]) + (f" ({result['backbone']})" if result["backbone"] else "")


def kind_of(folder: Path) -> str:
    """`run`, `comparison` or `search`."""
    study = StudyFolder(folder)
    if recognises(is_run_file, folder / "run.json") or not study.file.exists():
        return "run"
    return str(study.read()["kind"])


def gather(folder: Path, columns: Sequence[str] = ()) -> Findings:
    """Read the run, the comparison or the search in `folder`."""
    if kind_of(folder) == "run":
        findings = Findings("run", pd.DataFrame(), columns=columns)
        findings.summary = pd.DataFrame([findings.add(folder)])
        return findings
    state = StudyFolder(folder).read()
    read = _comparison if state["kind"] == "comparison" else _search
    return read(folder, state, columns)


def _comparison(folder: Path, state: dict[str, Any], columns: Sequence[str]) -> Findings:
    findings = Findings("comparison", pd.DataFrame(), baseline=state.get("baseline"), columns=columns)
    ended = {entry["folder"]: entry for entry in state["entries"]}
    table = []
    for place, run in state["plan"]["list of runs"].items():
        entry = ended.get(place, {"status": "not run", "error": None})
        line = {
            "name": run["name"],
            **{key: run["settings"].get(key) for key in ("model", "backbone", "seed")},
            "status": entry["status"],
        }
        if "trials" in run:  # How many settings were tried on validation. Earlier releases did not record it.
            line["trials"] = run["trials"]
        if entry["status"] == "finished":
            line |= findings.add(folder / place, run["name"], run["family"], run["point"])
        table.append(line | {"folder": place, "error": entry["error"]})
    findings.summary = pd.DataFrame(table)
    findings.summary["error"] = findings.summary.pop("error")  # It becomes the last column.
    return findings


def _search(folder: Path, state: dict[str, Any], columns: Sequence[str]) -> Findings:
    """No trial has a test score; the winner's is in its run folder."""
    table = [
        {"trial": number, **{key: entry[key] for key in ("model", "seed", "status")}, **entry["point"]}
        | {key: entry[key] for key in ("valid_score", "epochs", "seconds")}
        | {"winner": number == state.get("winner"), "error": entry["error"]}
        for number, entry in enumerate(state["entries"])
    ]
    findings = Findings("search", pd.DataFrame(table), columns=columns, searched=list(state["plan"]["space"]))
    if "winner" in state and (folder / "best" / "result.json").exists():
        findings.add(folder / "best")
    return findings
