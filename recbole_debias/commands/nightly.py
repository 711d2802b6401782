"""The command that keeps a run up to date."""

import argparse
from typing import Any

import recbole_debias
from recbole_debias.commands.options import Commands, add_command


def add_to(commands: Commands) -> None:
    summary = "Train a run's model again on newer data, from its weights and with its choices."
    update = add_command(commands, "update", summary, _update)
    update.add_argument("folder", metavar="DIR", help="a finished run, or an earlier update")
    update.add_argument("-d", "--dataset", required=True, help="the whole newer data, with the earlier rows")
    update.add_argument("--output", metavar="NEW", help="the new run folder (default: a new one under saved/)")
    update.add_argument("-m", "--model", metavar="FILE.py:Class", help="the run's model, if it is your own")
    update.add_argument("--ray_address", metavar="HOST:PORT", help="a Ray cluster that solves large item links")


def _update(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    settings |= {"model": args.model, "ray_address": args.ray_address, "overwrite": args.overwrite}
    result = recbole_debias.update(args.folder, args.dataset, args.output, **settings)
    metric = result["valid_metric"]
    print(f"{result['model']} had a test {metric} of {result['test_result'][metric]}.", result["conclusion"][0])
    print(f"Run folder: {result['output']}")
