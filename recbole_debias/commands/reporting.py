"""The command that writes a report."""

import argparse
from typing import Any

import recbole_debias
from recbole_debias.commands.options import Commands, add_command


def add_to(commands: Commands) -> None:
    report = add_command(
        commands, "report", "Write the HTML page, figures and tables of a run, a comparison or a search.", _report
    )
    report.add_argument("folders", nargs="+", metavar="DIR", help="one folder, or several runs that share a split")
    report.add_argument("--baseline", metavar="NAME", help="of several runs, the one to test the others against")
    report.add_argument("--columns", metavar="METRICS", help="those of the LaTeX table, such as recall@20,ndcg@10,gini")
    report.add_argument("--show_ids", action="store_true", help="show the sample users' ids, not made-up labels")
    report.add_argument("-m", "--model", "--models", help="each FILE.py:Class of yours that the runs use, with commas")
    report.add_argument("--output", metavar="DIR", help="where to write them (default: in the folder itself)")


def _report(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    page = recbole_debias.report(
        args.folders,
        args.output,
        baseline=args.baseline,
        columns=args.columns,
        show_ids=args.show_ids,
        model=args.model,
        overwrite=args.overwrite,
        **settings,
    )
    print(f"Report: {page}")
