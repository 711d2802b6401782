"""The commands that work with the lists of another recommender."""

from recbole_debias.commands.options import Commands


def add_to(commands: Commands) -> None:
    pass
