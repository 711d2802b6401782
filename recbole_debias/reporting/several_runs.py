"""Run folders that were made apart, as one comparison. They must have been given the same test."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recbole_debias.data.rows import Part, Rows
from recbole_debias.errors import InputError, nearest
from recbole_debias.reporting.findings import Findings, kind_of, usual_name
from recbole_debias.trainer.run_folder import RunFolder, lasting
from recbole_debias.trainer.updated_runs import measured_folder

_USUAL_BASELINE = "Vanilla"
_SEEDS = ("seed", "split_seed")


class _Member(NamedTuple):
    path: Path
    result: dict[str, Any]
    settings: dict[str, Any]  # Those that make it this method: all but the seeds and the places.


def gather_runs(folders: Sequence[Path], baseline: str | None, columns: Sequence[str]) -> Findings:
    """Runs that differ in their seed alone are one method. The baseline is by default Vanilla, or else the first."""
    for folder in folders:
        if (kind := kind_of(folder)) != "run":
            raise InputError(f"{folder} holds a {kind}. Report it alone, or name the run folders within it.")
    stored = [measured_folder(RunFolder(folder)) for folder in folders]
    _check_same_test(folders, stored)
    methods = _by_method([_member(path, folder) for path, folder in zip(folders, stored, strict=True)])
    names, models = _names(methods), [seeds[0].result["model"] for seeds in methods]
    if baseline is not None and baseline not in (*names, *models):
        raise InputError(f"The baseline '{baseline}' is not among the runs. {nearest(baseline, [*names, *models])}")

    findings = Findings("runs", pd.DataFrame(), columns=columns)
    findings.baseline = baseline or (_USUAL_BASELINE if _USUAL_BASELINE in models else names[0])
    lines = []
    for name, model, seeds in zip(names, models, methods, strict=True):
        lines += [findings.add(member.path, name, model) for member in seeds]
    findings.summary = pd.DataFrame(lines)
    return findings


def _member(path: Path, folder: RunFolder) -> _Member:
    settings = {key: value for key, value in lasting(folder.settings()).items() if key not in _SEEDS}
    return _Member(path, folder.result(), settings)


def _by_method(members: Sequence[_Member]) -> list[list[_Member]]:
    methods: list[list[_Member]] = []
    for member in members:
        seeds = next((seeds for seeds in methods if seeds[0].settings == member.settings), None)
        if seeds is None:
            methods.append([member])
            continue
        for other in seeds:
            if other.result["seed"] == member.result["seed"]:
                raise InputError(f"{other.path} and {member.path} have the same settings and seed. Name only one.")
        seeds.append(member)
    return methods


def _names(methods: Sequence[Sequence[_Member]]) -> list[str]:
    """Methods of the same model and backbone are told apart by their folders."""
    usual = [usual_name(seeds[0].result) for seeds in methods]
    paths = [seeds[0].path for seeds in methods]
    places = [path.name for path in paths]
    if len(set(places)) < len(places):
        places = [path.as_posix() for path in paths]
    uses = Counter(usual)
    return [name if uses[name] == 1 else f"{name}, {place}" for name, place in zip(usual, places, strict=True)]


def _check_same_test(paths: Sequence[Path], folders: Sequence[RunFolder]) -> None:
    rows, terms = folders[0].rows(), _terms(folders[0])
    for path, folder in zip(paths[1:], folders[1:], strict=True):
        pair, other_rows = f"{paths[0]} and {path}", folder.rows()
        if difference := _how_splits_differ(rows, other_rows):
            raise InputError(
                f"{pair} do not share a split, so their scores cannot be compared: {difference}. "
                "Train them on the same data, with the same eval_args and --split_seed."
            )
        if not np.array_equal(rows.is_allowed, other_rows.is_allowed):
            raise InputError(f"{pair} rank different items: their --candidates or --blocked differ.")
        if rows.tests_a_second_model != other_rows.tests_a_second_model:
            raise InputError(f"{pair} were not tested alike: only one learned from the validation rows first.")
        for key, value in _terms(folder).items():
            if value != terms[key]:
                raise InputError(f"{pair} were not tested alike: '{key}' is {terms[key]!r} and {value!r}.")


def _terms(folder: RunFolder) -> dict[str, Any]:
    """The settings that change what a test score means."""
    settings = folder.settings()
    args = settings["eval_args"]
    return {
        "eval_args.mode": args["mode"]["test"],
        "eval_args.protocol": args["protocol"],
        "eval_args.new_users": args["new_users"],
        "head_share": settings["head_share"],
        "tail_ratio": settings["tail_ratio"],
    }


def _how_splits_differ(one: Rows, other: Rows) -> str | None:
    if (one.user_ids, one.item_ids) != (other.user_ids, other.item_ids):
        return "they have different users or items"
    for part, name in ((Part.TEST, "test"), (Part.VALID, "validation"), (Part.TRAIN, "training")):
        if (one.matrix(one.likes(part)) != other.matrix(other.likes(part))).nnz:
            return f"their {name} rows differ"
    return None
