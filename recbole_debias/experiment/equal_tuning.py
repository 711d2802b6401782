"""The searches of a comparison: the same number of trials for each row of its table, before any of them is tested."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_debias.config import Config
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.experiment.ledger import Entry, Ledger, Search
from recbole_debias.experiment.plan import Variant
from recbole_debias.experiment.points import checked_dimensions, open_dimensions, refuse_too_many
from recbole_debias.experiment.trials import run_trials
from recbole_debias.experiment.workers import SCORE
from recbole_debias.outputs import Recogniser, head
from recbole_debias.reporting.tables import as_csv
from recbole_debias.settings import layers
from recbole_debias.settings.spaces import Space, space_from
from recbole_debias.storage import atomic
from recbole_debias.trainer.study_folder import StudyFolder

_TABLE = "trials.csv"
_LAG = 1  # It does not follow the number of cores, so that a comparison tries the same points on any machine.
_NAMED_BY_THE_TABLE = {"backbone", "seed"}


def spaces_of(table: Sequence[Variant], trials: int) -> dict[str, Space]:
    """The checked space of each variant that has something to search, by name. There is none without `trials`."""
    refuse_too_many(trials)
    spaces = {variant.name: _space_of(variant) for variant in table} if trials else {}
    return {name: space for name, space in spaces.items() if space}


def _space_of(variant: Variant) -> Space:
    if variant.space is not None:
        dimensions = space_from(variant.space)
    else:
        advice = "Give its run a `space` in an --experiment file, or `space: {}` to leave it as it is."
        dimensions = open_dimensions(variant.config, variant.fixed, advice)
    if named := dimensions.keys() & {*_NAMED_BY_THE_TABLE, *variant.point}:
        raise InputError(f"The run '{variant.family}' cannot search '{min(named)}': the comparison goes through it.")
    return checked_dimensions(dimensions, variant.settings(variant.seeds[0]))


def trial_outputs(folder: Path) -> dict[Path, Recogniser]:
    """The file that lists the trials."""
    return {folder / _TABLE: lambda path: head(path).startswith("name,trial,status,")}


def searches_of(
    table: Sequence[Variant], spaces: Mapping[str, Space], trials: int, split_seed: int, thinned: Mapping[float, Rows]
) -> dict[str, Search]:
    """Each has its variant's first seed. None uses ASHA, which would favour the models that start fast."""
    searches = {}
    for variant in table:
        if variant.name in spaces:
            settings = variant.settings(variant.seeds[0]) | {"split_seed": split_seed}
            searches[variant.name] = Search(
                Config(stored=settings),
                settings,
                thinned[settings["keep_intervened"]],
                spaces[variant.name],
                draws=[None] * trials,
                starts_at_defaults=True,
            )
    return searches


def is_trial(entry: Entry) -> bool:
    """Whether an entry of a comparison is a trial, and not a run."""
    return entry["folder"] is None


def without_failures(entries: Sequence[Entry]) -> list[Entry]:
    """Failed runs get another try, and so does a search with nothing but failed trials."""
    with_a_score = {entry["search"] for entry in entries if is_trial(entry) and not entry["error"]}
    return [entry for entry in entries if (entry["search"] in with_a_score if is_trial(entry) else not entry["error"])]


def restored(searches: Mapping[str, Search], entries: Sequence[Entry]) -> dict[str, Ledger]:
    """A ledger for each search, with those of its trials that have ended."""
    ledgers = {name: Ledger(search, _LAG) for name, search in searches.items()}
    for entry in filter(is_trial, entries):
        ledgers[entry["search"]].restore([entry])
    return ledgers


def finish_searches(study: StudyFolder, ledgers: Mapping[str, Ledger]) -> None:
    """Run the trials that are left, and list all of them in the study's folder."""

    def keep(name: str, entry: Entry) -> None:
        study.state["entries"].append({"folder": None, "search": name, **entry})
        study.save()

    run_trials(ledgers, keep)
    if ledgers:
        with atomic(study.path / _TABLE) as scratch:
            scratch.write_bytes(as_csv(_table_of(ledgers)))


def _table_of(ledgers: Mapping[str, Ledger]) -> pd.DataFrame:
    lines = []
    for name, ledger in ledgers.items():
        winner = ledger.winner()
        for number, entry in sorted(ledger.ended.items()):
            line = {"name": name, "trial": number, "status": entry["status"], "winner": entry is winner}
            figures = {SCORE: entry[SCORE], "epochs_run": entry["epochs"], "seconds": entry["seconds"]}
            lines.append(line | figures | entry["point"] | {"error": entry["error"]})
    table = pd.DataFrame(lines)
    table["error"] = table.pop("error")  # It becomes the last column.
    return table


def with_winner(settings: Mapping[str, Any], ledger: Ledger | None) -> dict[str, Any] | str:
    """A run's settings after its search, if it has one, or why it has none."""
    if ledger is None:
        return dict(settings)
    if winner := ledger.winner():
        return layers.merge(settings, layers.normalise(winner["point"]))
    return f"Every trial failed. The first error: {ledger.ended[0]['error']}"
