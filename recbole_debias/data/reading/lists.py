"""A file of recommendation lists from any system: a user, an item, and a rank or a score in each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_debias.data.feedback.flags import ambiguous, flag
from recbole_debias.data.reading import names, values
from recbole_debias.data.reading.formats import open_table
from recbole_debias.data.reading.names import Column, plain, shown
from recbole_debias.data.reading.table import Layout, Table, match
from recbole_debias.errors import InputError, nearest
from recbole_debias.settings.schema import DataSettings

# The column of each role, or the names of all columns of a file that has no header.
type ListColumns = Mapping[str, str] | Sequence[str] | None

_RECOMMENDED = [f"{lead}_{noun}" for lead in ("recommended", "rec") for noun in ("item_id", "item", "product_id")]
_ITEMS = [*_RECOMMENDED, "recommended_product", "recommendation", "candidate_id", "candidate"]
_ORDERING = {
    "rank": [
        *("rank", "position", "pos", "ranking", "rnk", "slot", "place", "item_rank", "rec_rank", "list_rank"),
        *("recommendation_rank", "rank_position", "list_position", "display_position", "sort_order", "order"),
        *("row_number", "rn"),
    ],
    "score": [
        *("score", "scores", "prediction", "pred", "predicted_score", "pred_score", "model_score", "rec_score"),
        *("relevance", "relevance_score", "probability", "prob", "proba", "similarity", "affinity", "confidence"),
        *("logit", "predicted_rating", "est", "estimate", "rating"),
    ],
    "distance": ["distance", "distances", "dist"],
}
_ROLES = ("user", "item", *_ORDERING)
_ROW_NUMBERS = ("", "unnamed0", "index", "indexlevel0")  # What pandas calls the index that it saves.


@dataclass
class ListRows:
    """The rows that have both a user and an item, in the order of the file."""

    where: str
    user: pd.Categorical
    item: pd.Categorical
    rank: np.ndarray | None  # Lower is better. NaN stands for a blank cell, here and in `score`.
    score: np.ndarray | None  # Higher is better, unless there is a `rank` that says otherwise.
    roles: dict[str, str]  # What each column was read as, by its name.
    incomplete: int  # Rows that have only one of a user and an item.


def read_list_rows(source: Path | pd.DataFrame, settings: DataSettings, columns: ListColumns = None) -> ListRows:
    """Of the settings, which describe the interactions, only the encoding, the quotes and the names of ids apply."""
    named = dict(columns) if isinstance(columns, Mapping) else {}
    wanted = _wanted_columns(settings, named)
    header = None if isinstance(columns, Mapping) else columns
    with open_table(source, Layout(wanted, settings.encoding, names=header, quoted=settings.quoted)) as table:
        places = _find_columns(table, wanted, named)
        cells = dict(zip(places, table.read(list(places.values())), strict=True))
    column_names = {role: shown(table.header[place]) for role, place in places.items()}

    user, item = (values.ids(cells.pop(role), role) for role in ("user", "item"))
    has_user, has_item = user.codes >= 0, item.codes >= 0
    complete = has_user & has_item
    if not complete.any():
        raise InputError(f"{table.where} has no rows of a user and an item.")
    if not complete.all():
        user, item = (ids[complete].remove_unused_categories() for ids in (user, item))
        cells = {role: column.filter(complete) for role, column in cells.items()}
    numbers = {role: values.numbers(column, column_names[role]) for role, column in cells.items()}
    numbers = {role: column for role, column in numbers.items() if not np.isnan(column).all()}
    if cells and not numbers:
        raise InputError(f"The column '{column_names[next(iter(cells))]}' of {table.where} is empty.")

    score = numbers.get("score")
    if score is None and "distance" in numbers:
        if "rank" not in numbers and "distance" not in named:
            _refuse_doubtful_distances(user, numbers["distance"], column_names["distance"], table.where, named)
        score = -numbers["distance"]
    roles = {name: role for role, name in column_names.items()}
    return ListRows(table.where, user, item, numbers.get("rank"), score, roles, int((has_user != has_item).sum()))


def _wanted_columns(settings: DataSettings, named: Mapping[str, str]) -> dict[str, Column]:
    for role in named:
        if role not in _ROLES:
            raise InputError(f"Bad key '{role}' in 'list_columns'. {nearest(role, _ROLES)}")
    # The lists need not call their ids what the interactions do.
    wanted = {
        "user": Column([settings.USER_ID_FIELD, *names.usual("USER_ID_FIELD")], "list_columns"),
        "item": Column([*_ITEMS, settings.ITEM_ID_FIELD, *names.usual("ITEM_ID_FIELD")], "list_columns"),
    }
    if not named.keys() & _ORDERING.keys():  # A column that the user names must not be overruled by a guess.
        wanted |= {role: Column(usual) for role, usual in _ORDERING.items()}
    return wanted | {role: Column([str(name)], "list_columns") for role, name in named.items()}


def _find_columns(table: Table, wanted: Mapping[str, Column], named: Mapping[str, str]) -> dict[str, int]:
    places = match(table.header, wanted, table.where)
    for role, column in wanted.items():
        if column.setting and role not in places:
            raise InputError(
                f"Found no {role} column{f' {named[role]!r}' if role in named else ''} in {table.where}, whose header "
                f"reads {[shown(name) for name in table.header[:20]]}. Lists need a row for each user and item. Name "
                f"the column with {flag('list_columns', {**named, role: 'NAME'})}, or give a file without a header "
                "--list_columns=user_id,item_id,score."
            )
    if len(set(places.values())) < len(places):
        raise InputError(f"'list_columns' gives one column of {table.where} two roles.")
    if not places.keys() & _ORDERING.keys():
        _refuse_unexplained_numbers(table, places, named)
    return places


def _refuse_unexplained_numbers(table: Table, places: Mapping[str, int], named: Mapping[str, str]) -> None:
    """The order of the rows stands in for a rank only where no column could be one."""
    others = [
        place
        for place, name in enumerate(table.header)
        if place not in places.values() and plain(name) not in _ROW_NUMBERS
    ]
    for place, head in zip(others, table.read_head(others) if others else [], strict=True):
        if values.is_plain(head.type) and values.parse_numbers(values.distinct_text(head)[0]).notna().any():
            name = shown(table.header[place])
            raise ambiguous(
                f"Found no rank and no score in {table.where}, but its column '{name}' holds numbers.",
                {
                    flag("list_columns", {**named, "score": name}): "or another column, if higher is better",
                    flag("list_columns", {**named, "rank": name}): "if it is the place in the list",
                    flag("list_columns", {**named, "distance": name}): "if it is a score of which lower is better",
                },
            )


def _refuse_doubtful_distances(
    user: pd.Categorical, distances: np.ndarray, name: str, where: str, named: Mapping[str, str]
) -> None:
    """Vector indexes also call an inner product a distance. Only lists that begin with the lowest leave no doubt."""
    steps = pd.Series(distances).groupby(user.codes).diff()
    if (steps < 0).any():
        raise ambiguous(
            f"{where} has no rank, and its lists do not begin with the lowest '{name}'.",
            {
                flag("list_columns", {**named, "distance": name}): "if lower is better",
                flag("list_columns", {**named, "score": name}): "if higher is better, as with an inner product",
            },
        )
