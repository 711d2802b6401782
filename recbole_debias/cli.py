"""The `recbole-debias` command. Nothing heavy is imported until a command needs it."""

import argparse
import gc
import os
import re
import sys
from collections.abc import Container, Sequence
from typing import Any

import recbole_debias
from recbole_debias.allocation import is_out_of_memory, out_of_memory_message
from recbole_debias.commands import auditing, nightly, reporting, serving, studies, training
from recbole_debias.errors import InputError
from recbole_debias.process import claim_process

_BROKEN_PIPE = 141  # The status that a shell gives a program whose reader has gone.


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(prog="recbole-debias", description="Measure and remove popularity bias.")
    parser.add_argument("--version", action="version", version=recbole_debias.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for group in (training, serving, nightly, auditing, studies, reporting):
        group.add_to(commands)
    return parser, commands.choices


def take_settings(words: Sequence[str], own: Container[str]) -> tuple[list[str], dict[str, Any]]:
    """The command's `own` options, and the settings: `--key=value`, `--key value`, or a bare `--key` for true.

    argparse cannot leave the settings aside itself: it takes one whose value has a space for a positional argument.
    """
    words, left, settings = list(words), [], dict[str, Any]()
    while words:
        key, has_value, value = (word := words.pop(0)).partition("=")
        if not key.startswith("--") or key in own:
            left.append(word)
            continue
        if not has_value:
            value = words.pop(0) if words and not re.match(r"--|-[a-z]$", words[0]) else "true"
        if settings.setdefault(key[2:].replace("-", "_"), value) != value:
            raise InputError(f"{key} is given twice, with different values.")
    return left, settings


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # Otherwise a program is calling us, and the process is its own.
        claim_process()
    words = sys.argv[1:] if argv is None else argv
    parser, commands = _parsers()
    try:
        chosen = commands.get(words[0], parser) if words else parser
        left, settings = take_settings(words, chosen._option_string_actions)
        args = parser.parse_args(left)
        if args.command in ("run", "compare", "tune") and args.output:
            settings["output"] = args.output
        gc.disable()  # Collecting while torch and pandas are imported frees nothing and takes a fifth of the time.
        try:
            recbole_debias.register()
        finally:
            gc.freeze()
            gc.enable()
        args.action(args, settings)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python flushes once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0 if words[0] in ("recommend", "similar") else _BROKEN_PIPE  # Others may have had work left.
    except Exception as error:
        if is_out_of_memory(error):
            message = out_of_memory_message(error)
        elif isinstance(error, InputError | OSError):
            message = str(error)
        else:
            raise
        print(f"error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        advice = " To continue, repeat the command with --resume --output=<its folder>."
        print("Interrupted." + (advice if words[0] in ("run", "compare", "tune") else ""), file=sys.stderr)
        return 130
    return 0
