"""The command that keeps a run up to date."""

from recbole_debias.commands.options import Commands


def add_to(commands: Commands) -> None:
    pass
