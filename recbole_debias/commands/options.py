"""What the commands share."""

import argparse
from collections.abc import Callable
from typing import Any

from recbole_debias.outputs import expanded

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]
Action = Callable[[argparse.Namespace, dict[str, Any]], None]  # It gets the command's own options, and the settings.

_ANY_SETTING = "Any setting may follow as --key=value or --key value; docs/settings.md lists them."


def add_command(commands: Commands, name: str, summary: str, action: Action) -> argparse.ArgumentParser:
    """A new command, to which the caller adds its own options."""
    added = commands.add_parser(name, help=summary, description=summary, epilog=_ANY_SETTING, allow_abbrev=False)
    added.set_defaults(action=action)
    added.add_argument(
        "--overwrite", action="store_true", help="also replace files that are not an earlier output of this kind"
    )
    return added


def add_config_files(command: argparse.ArgumentParser) -> None:
    """The option `-c`, which `config_files` reads."""
    command.add_argument(
        "-c", "--config_files", nargs="+", action="extend", default=[], metavar="FILE",
        help="YAML settings, or the name of a shipped file; later ones win",
    )  # fmt: skip


def config_files(args: argparse.Namespace) -> list[str]:
    """Recbole-Debias takes several files as one string with spaces."""
    return [part for name in args.config_files for part in ([name] if expanded(name).exists() else name.split())]
