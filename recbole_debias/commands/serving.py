"""The commands that use a finished run."""

import argparse
import csv
from typing import Any

import recbole_debias
from recbole_debias.commands.options import Commands, add_command
from recbole_debias.terminal import print_metrics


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
    recommend.add_argument("--output", metavar="FILE", help=".csv, .tsv or .parquet (default: CSV on standard output)")

    export = add_command(commands, "export", "Write user and item vectors whose inner product is the ranking.", _export)
    export.add_argument("--output", metavar="DIR", required=True, help="gets users.parquet and items.parquet")
    for one in (evaluate, recommend, export):
        one.add_argument("folder", metavar="DIR", help="a run folder")
        one.add_argument("-m", "--model", metavar="FILE.py:Class", help="the run's model, if it is your own")
    for one in (recommend, export):
        one.add_argument("--use", help="the refit model (default, where there is one) or the measured one")


def _evaluate(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    result = recbole_debias.evaluate(
        args.folder, args.part, output=args.output, model=args.model, overwrite=args.overwrite, **settings
    )
    print_metrics(f"The measured model of {args.folder} on its {args.part} part", result)


def _recommend(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    users = None if args.users is None else next(csv.reader([args.users]))
    settings |= {"model": args.model, "overwrite": args.overwrite}
    recbole_debias.recommend(
        args.folder,
        args.output,
        users,
        top=args.top,
        exclude=args.exclude,
        history=args.history,
        use=args.use,
        **settings,
    )
    if args.output:
        print(f"Lists written to {args.output}")


def _export(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    vectors = recbole_debias.export(
        args.folder, args.output, args.use, model=args.model, overwrite=args.overwrite, **settings
    )
    print(f"Vectors of {len(vectors.users):,} users and {len(vectors.items):,} items written to {args.output}")
