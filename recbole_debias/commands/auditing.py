"""The commands that work with the lists of another recommender."""

import argparse
from pathlib import Path
from typing import Any

import recbole_debias
from recbole_debias.commands.options import Commands, add_command, add_config_files, config_files
from recbole_debias.terminal import print_metrics


def add_to(commands: Commands) -> None:
    audit = add_command(commands, "audit", "Report on the lists of any recommender.", _audit)
    audit.add_argument("lists", metavar="LISTS", nargs="+", help="files with a user, an item, and a rank or a score")
    audit.add_argument("--output", metavar="DIR", required=True, help="gets report.html and audit.json")
    audit.add_argument("--top", type=int, help="items of each list that the page is about (default 20)")
    audit.add_argument("--show_ids", action="store_true", help="name the sample users by their ids")

    rerank = add_command(commands, "rerank", "Put another system's candidates through the dial.", _rerank)
    rerank.add_argument("lists", metavar="LISTS", help="a file with a user, an item, and a rank or a score")
    rerank.add_argument("--output", metavar="FILE", required=True, help=".csv, .tsv or .parquet")
    rerank.add_argument("--top", type=int, default=20, help="items a user (default 20)")
    rerank.add_argument("--accuracy_budget", metavar="SHARE", help="with --future: accuracy to spend (default 0.05)")
    rerank.add_argument("--top_share", metavar="SHARE", help="or the most slots for the most listed 1%% of the items")
    rerank.add_argument("--candidates", metavar="FILE", help="a table of the only items to show")
    rerank.add_argument("--blocked", metavar="FILE", help="a table of items never to show")
    rerank.add_argument("--exclude", default="none", help="all leaves out what a user has liked or disliked")

    for one in (audit, rerank):
        one.add_argument("-d", "--dataset", required=True, help="the interactions that the lists were made from")
        one.add_argument("--future", metavar="FILE", help="later interactions, on which accuracy is measured")
        one.add_argument("--list_columns", help="for unusual names, such as '{user: who, item: what, score: p}'")
        add_config_files(one)


def _shared(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords that both verbs take."""
    names = ("lists", "dataset", "future", "output", "top", "list_columns", "overwrite")
    return {name: getattr(args, name) for name in names} | {"config_file_list": config_files(args)}


def _audit(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    result = recbole_debias.audit(**_shared(args) | {"show_ids": args.show_ids} | settings)
    for name, audited in result["lists"].items():
        print_metrics(f"The lists of {name}", audited["metrics"])
    print(*result["conclusion"], f"Report: {Path(result['output'], 'report.html')}", sep="\n")


def _rerank(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    own = {name: getattr(args, name) for name in ("accuracy_budget", "top_share", "candidates", "blocked", "exclude")}
    lists = recbole_debias.rerank(**_shared(args) | own | settings)
    print(*lists.attrs["conclusion"], f"Lists written to {args.output}", sep="\n")
