"""The commands that compare models and search their settings."""

import argparse
from pathlib import Path
from typing import Any

import recbole_debias
from recbole_debias.commands.options import Commands, add_command, add_config_files, config_files
from recbole_debias.errors import InputError


def add_to(commands: Commands) -> None:
    compare = add_command(
        commands, "compare", "Train models, backbones and seeds on one split, and test their differences.", _compare
    )
    compare.add_argument("-m", "--models", "--model", help="names or FILE.py:Class, with commas between them")
    compare.add_argument(
        "--backbones", help="MF, LightGCN or both (default: the models' own if they agree, or else MF)"
    )
    compare.add_argument("--seeds", help="such as 1,2,3; the split stays the same")
    compare.add_argument("--baseline", help="what the others are tested against (default: Vanilla, or the first)")
    compare.add_argument("--experiment", metavar="FILE", help="a file of runs, or the name of a shipped one")
    compare.add_argument("--trials", type=int, help="first search each model with so many trials on validation")

    tune = add_command(commands, "tune", "Search a model's settings on validation, then test the winner once.", _tune)
    tune.add_argument("-m", "--model", help="a name (default DTDN), or FILE.py:Class")
    tune.add_argument(
        "--space", "--params_file", metavar="FILE", help="YAML or a RecBole parameter file (default: shipped)"
    )
    tune.add_argument("--search", default="optuna", help="optuna (default), random or grid")
    tune.add_argument("--trials", type=int, help="default 16; a grid runs all its points")
    tune.add_argument("--asha", default="true", help="stop weak trials early: true (default) or false")
    for one in (compare, tune):
        one.add_argument("-d", "--dataset", help="a name under --data_path (default ml-100k), or your own file")
        one.add_argument("--output", metavar="DIR", help="gets summary.csv, report.html and the runs")
        one.add_argument("--ray_address", help="an existing Ray cluster (default: a private one on this machine)")
        add_config_files(one)


def _conclude(summary: Any) -> None:
    print(*summary.attrs["verdict"], f"Report: {Path(summary.attrs['output'], 'report.html')}", sep="\n")


def _compare(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    summary = recbole_debias.compare(
        args.models,
        args.dataset,
        backbones=args.backbones,
        seeds=args.seeds,
        baseline=args.baseline,
        experiment=args.experiment,
        trials=args.trials,
        ray_address=args.ray_address,
        config_file_list=config_files(args),
        overwrite=args.overwrite,
        **settings,
    )
    _conclude(summary)
    if failed := (summary["status"] == "failed").sum():
        raise InputError(f"{failed} of {len(summary)} runs failed. Their errors are above and in summary.csv.")


def _tune(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    summary = recbole_debias.tune(
        args.model,
        args.dataset,
        space=args.space,
        search=args.search,
        trials=args.trials,
        asha=args.asha,
        ray_address=args.ray_address,
        config_file_list=config_files(args),
        overwrite=args.overwrite,
        **settings,
    )
    _conclude(summary)
