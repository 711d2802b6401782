"""The `recbole-debias` command. Nothing heavy is imported until a command needs it."""

import argparse
import csv
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import recbole_debias
from recbole_debias.errors import InputError
from recbole_debias.terminal import print_metrics

_ANY_SETTING = "Any setting may follow as --key=value or --key value; docs/settings.md lists them."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="recbole-debias", description="Measure and remove popularity bias.")
    parser.add_argument("--version", action="version", version=recbole_debias.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, epilog=_ANY_SETTING, allow_abbrev=False)

    def config_files(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "-c", "--config_files", nargs="+", action="extend", default=[], metavar="FILE",
            help="YAML settings, or the name of a shipped experiment; later ones win",
        )  # fmt: skip

    run = command("run", "Train a model, test it and keep it in a run folder.")
    run.add_argument("-m", "--model", help="DTDN (default), DICE, MACR, Vanilla, ..., or a stock RecBole model")
    run.add_argument("-d", "--dataset", help="a name under --data_path (default ml-100k), or your own file")
    run.add_argument("--output", metavar="DIR", help="the run folder (default: a new one under saved/)")
    config_files(run)

    split = command("split", "Write a split as atomic files, for other tools.")
    split.add_argument("dataset", metavar="FILE", help="your own file, or a name under --data_path")
    split.add_argument("--output", metavar="DIR", required=True, help="gets DIR/<its name>.{train,valid,test}.inter")
    config_files(split)

    evaluate = command("evaluate", "Score a run again, with other metrics or list lengths if you like.")
    evaluate.add_argument("--part", default="test", help="test (default) or valid")
    evaluate.add_argument("--output", metavar="FILE", help="also write the metrics as JSON")

    recommend = command("recommend", "Write each user's top items.")
    recommend.add_argument("--top", type=int, default=20, help="items a user (default 20)")
    recommend.add_argument("--users", help="ids with commas between them (default: all, or those of --history)")
    recommend.add_argument(
        "--exclude", help="what lists leave out: all (default), none, or of train,valid,test,disliked"
    )
    recommend.add_argument("--history", metavar="FILE", help="more interactions, such as those of new users")
    recommend.add_argument("--output", metavar="FILE", help=".csv, .tsv or .parquet (default: CSV on standard output)")

    export = command("export", "Write user and item vectors whose inner product is the ranking.")
    export.add_argument("--output", metavar="DIR", required=True, help="gets users.parquet and items.parquet")
    for one in (evaluate, recommend, export):
        one.add_argument("folder", metavar="DIR", help="a run folder")
    for one in (recommend, export):
        one.add_argument("--use", help="the refit model (default, where there is one) or the measured one")
    return parser


def parse_settings(words: Sequence[str]) -> dict[str, str]:
    """`--key=value`, `--key value`, or a bare `--key` for true."""
    settings: dict[str, str] = {}
    words = list(words)
    while words:
        word = words.pop(0)
        if not word.startswith("--"):
            raise InputError(f"Unexpected argument '{word}'. Write a setting as --key=value, quoting any spaces.")
        key, has_value, value = word[2:].partition("=")
        if not has_value:
            value = words.pop(0) if words and not words[0].startswith("--") else "true"
        if settings.setdefault(key.replace("-", "_"), value) != value:
            raise InputError(f"--{key} is given twice, with different values.")
    return settings


def _files(names: Sequence[str]) -> list[str]:
    """Recbole-Debias takes several files as one string with spaces."""
    return [part for name in names for part in ([name] if os.path.exists(name) else name.split())]


def _run(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    settings |= {"output": args.output} if args.output else {}
    result = recbole_debias.run(args.model, args.dataset, _files(args.config_files), settings)
    title = f"Test result of {result['model']} on {result['dataset']}, at its best epoch ({result['best_epoch']})"
    print_metrics(title, result["test_result"])
    for name, groups in result.get("test_groups", {}).items():
        key = result["valid_metric"] if result["valid_metric"] in groups[0] else list(groups[0])[-1]
        print(
            f"{key} by {name.replace('_', ' ')}:", ", ".join(f"{one['from']}-{one['to']}: {one[key]}" for one in groups)
        )
    print(f"Run folder: {result['output']}")


def _split(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    recbole_debias.split(args.dataset, args.output, _files(args.config_files), settings)
    print(f"Split written to {args.output}")


def _evaluate(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    from recbole_debias.serving.writing import refuse_existing
    from recbole_debias.storage import write_json

    refuse_existing([Path(args.output)] if args.output else [])
    result = recbole_debias.evaluate(args.folder, args.part, **settings)
    print_metrics(f"The measured model of {args.folder} on its {args.part} part", result)
    if args.output:
        write_json(Path(args.output), result)


def _recommend(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    users = None if args.users is None else next(csv.reader([args.users]))
    recbole_debias.recommend(
        args.folder, args.output, users, args.top, args.exclude, args.history, args.use, **settings
    )
    if args.output:
        print(f"Lists written to {args.output}")


def _export(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    vectors = recbole_debias.export(args.folder, args.output, args.use, **settings)
    print(f"Vectors of {len(vectors.users):,} users and {len(vectors.items):,} items written to {args.output}")


_COMMANDS = {"run": _run, "split": _split, "evaluate": _evaluate, "recommend": _recommend, "export": _export}


def main(argv: Sequence[str] | None = None) -> int:
    args, rest = _parser().parse_known_args(argv)
    try:
        settings = parse_settings(rest)
        gc.disable()  # Collecting while torch and pandas are imported frees nothing and takes a fifth of the time.
        try:
            recbole_debias.register()
        finally:
            gc.freeze()
            gc.enable()
        _COMMANDS[args.command](args, settings)
    except (InputError, OSError, MemoryError) as error:
        print(f"error: {error or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. To continue, repeat the command with --resume --output=<its folder>.", file=sys.stderr)
        return 130
    return 0
