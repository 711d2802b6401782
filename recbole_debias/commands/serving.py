"""The commands that use a finished run."""

import argparse
import csv
from typing import Any

import recbole_debias
from recbole_debias.commands.options import Commands, add_command
from recbole_debias.terminal import print_metrics

_LIMITS = "--candidates=FILE ranks only the items of a table, and --blocked=FILE never does."


def add_to(commands: Commands) -> None:
    evaluate = add_command(
        commands, "evaluate", "Score a run again, with other metrics or list lengths if you like.", _evaluate
    )
    evaluate.add_argument("--part", default="test", help="test (default) or valid")
    evaluate.add_argument("--output", metavar="FILE", help="also write the metrics as JSON")

    recommend = add_command(commands, "recommend", "Write each user's top items.", _recommend)
    recommend.add_argument("--top", type=int, default=20, help="items a user (default 20)")
    recommend.add_argument("--users", help="ids with commas between them (default: all, or those of --history)")
    recommend.add_argument(
        "--exclude", help="what lists leave out: all (default), none, or of train,valid,test,disliked"
    )
    recommend.add_argument("--history", metavar="FILE", help="more interactions, such as those of new users")
    recommend.add_argument("--ray_address", metavar="HOST:PORT", help="a Ray cluster that ranks the users")

    similar = add_command(commands, "similar", "Write the items that are most like each of some items.", _similar)
    similar.add_argument("--items", help="ids with commas between them (default: all)")
    similar.add_argument("--top", type=int, default=10, help="similar items for each (default 10)")

    export = add_command(commands, "export", "Write user and item vectors whose inner product is the ranking.", _export)
    export.add_argument("--output", metavar="DIR", required=True, help="gets users.parquet and items.parquet")

    for one in (recommend, similar):
        one.add_argument("--output", metavar="FILE", help=".csv, .tsv or .parquet (default: CSV on standard output)")
        one.add_argument(
            "--where", action="append", metavar="COLUMN=VALUE",
            help="list only items with this value in the item file; repeat it for other values or columns",
        )  # fmt: skip
    for one in (recommend, similar, export):
        one.add_argument("--use", help="the refit model (default, where there is one) or the measured one")
    for one in (evaluate, recommend, similar, export):
        one.add_argument("folder", metavar="DIR", help="a run folder")
        one.add_argument("-m", "--model", metavar="FILE.py:Class", help="the run's model, if it is your own")
        one.epilog = f"{_LIMITS} {one.epilog}"


def _ids(text: str | None) -> list[str] | None:
    """An id that holds a comma is quoted, as in CSV."""
    return None if text is None else next(csv.reader([text]))


def _evaluate(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    result = recbole_debias.evaluate(
        args.folder, args.part, output=args.output, model=args.model, overwrite=args.overwrite, **settings
    )
    print_metrics(f"The measured model of {args.folder} on its {args.part} part", result)


def _recommend(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    settings |= {"model": args.model, "overwrite": args.overwrite}
    recbole_debias.recommend(
        args.folder,
        args.output,
        _ids(args.users),
        top=args.top,
        exclude=args.exclude,
        history=args.history,
        use=args.use,
        where=args.where,
        ray_address=args.ray_address,
        **settings,
    )
    if args.output:
        print(f"Lists written to {args.output}")


def _similar(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    settings |= {"model": args.model, "overwrite": args.overwrite}
    recbole_debias.similar(args.folder, args.output, _ids(args.items), args.top, args.use, where=args.where, **settings)
    if args.output:
        print(f"Similar items written to {args.output}")


def _export(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    vectors = recbole_debias.export(
        args.folder, args.output, args.use, model=args.model, overwrite=args.overwrite, **settings
    )
    print(f"Vectors of {len(vectors.users):,} users and {len(vectors.items):,} items written to {args.output}")
