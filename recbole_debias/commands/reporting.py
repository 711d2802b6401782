"""The command that writes a report."""

import argparse
from typing import Any

import recbole_debias
from recbole_debias.commands.options import Commands, add_command


def add_to(commands: Commands) -> None:
    report = add_command(
        commands, "report", "Write the HTML page, figures and tables of a run, a comparison or a search.", _report
    )
    report.add_argument("folder", metavar="DIR")
    report.add_argument("-m", "--model", "--models", help="each FILE.py:Class of yours that the runs use, with commas")
    report.add_argument("--output", metavar="DIR", help="where to write them (default: in the folder itself)")


def _report(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    page = recbole_debias.report(args.folder, args.output, model=args.model, overwrite=args.overwrite, **settings)
    print(f"Report: {page}")
