"""The `recbole-debias` command. Nothing heavy is imported until a command needs it."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from typing import Any

import recbole_debias
from recbole_debias.errors import InputError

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
    from recbole_debias.terminal import print_metrics

    settings |= {"output": args.output} if args.output else {}
    result = recbole_debias.run(args.model, args.dataset, _files(args.config_files), settings)
    title = f"Test result of {result['model']} on {result['dataset']}, at its best epoch ({result['best_epoch']})"
    print_metrics(title, result["test_result"])
    print(f"Run folder: {result['output']}")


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
        {"run": _run}[args.command](args, settings)
    except (InputError, OSError, MemoryError) as error:
        print(f"error: {error or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. To continue, repeat the command with --resume --output=<its folder>.", file=sys.stderr)
        return 130
    return 0
