"""Interactions, read into events with fixed column names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_debias.data.feedback import judging
from recbole_debias.data.feedback.flags import flag
from recbole_debias.data.feedback.rules import Verdict
from recbole_debias.data.fields import LIST_SUFFIX
from recbole_debias.data.reading import names, values
from recbole_debias.data.reading.anonymous import is_anonymous
from recbole_debias.data.reading.dates import date_columns
from recbole_debias.data.reading.formats import open_table
from recbole_debias.data.reading.names import Column, column, is_named, plain, shown
from recbole_debias.data.reading.table import Layout, Table, match, require
from recbole_debias.data.reading.titles import usual_titles
from recbole_debias.errors import InputError, nearest
from recbole_debias.settings.schema import DataSettings


@dataclass
class Interactions:
    """`events` has `user`, `item` and `verdict`; `rating`, `amount`, `time` and `intervened` where the source does."""

    events: pd.DataFrame
    titles: pd.Series | None = None
    roles: dict[str, str] = field(default_factory=dict)  # What each column was read as, by its name.
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # For the summary: how columns were understood.
    dropped: dict[str, int] = field(default_factory=dict)  # Rows, by reason.


def read_interactions(
    source: Path | pd.DataFrame,
    settings: DataSettings,
    *,
    is_part: bool = False,
    is_history: bool = False,
    adjacency: bool = False,
    where: str | None = None,
) -> Interactions:
    """A history needs only users and items, whatever other columns the run was trained with."""
    wanted = _wanted_columns(settings, is_part, is_history)
    order = ["user_id", "item_id", "rating", "timestamp"]
    layout = Layout(
        wanted, settings.encoding, settings.field_separator, settings.columns, order, settings.quoted, adjacency
    )
    with open_table(source, layout, where) as table:
        places, others, notes = _find_columns(table, wanted, settings, is_part, is_history)
        used = sorted({*places.values(), *others})
        cells = dict(zip(used, table.read(used), strict=True))
    header = [shown(name) for name in table.header]

    events = pd.DataFrame({role: values.ids(cells[places[role]], role) for role in ("user", "item")})
    if not (events["user"].notna() & events["item"].notna()).any():
        raise InputError(f"{table.where} has no rows of a user and an item.")
    kept, dropped = _rows_to_keep(events, {role: cells[place] for role, place in places.items()}, settings)
    if not kept.all():
        events = events[kept].reset_index(drop=True)
        cells = {place: one.filter(kept) for place, one in cells.items()}
    found = {role: cells[place] for role, place in places.items()}
    roles = {header[place]: role.partition(" ")[0] for role, place in reversed(places.items())}
    read = Interactions(events, roles=dict(reversed(roles.items())), notes=notes, dropped=dropped)

    if "history" in found:
        read.events = _unroll(events, found["history"], settings.seq_separator)
    else:
        if "time" in found:
            events["time"] = values.times(found["time"], settings.time_format)
        if "intervened" in found:
            events["intervened"] = values.marks(found["intervened"], settings.INTERVENE_MASK)
        named = {role: (header[place], cells[place]) for role, place in places.items()}
        judgement = judging.judge(
            events, named, {header[place]: cells[place] for place in others}, settings, is_history
        )
        for name, column_of_events in judgement.columns.items():
            events[name] = column_of_events
        read.roles |= judgement.roles
        read.notes += judgement.notes
    if "title" in found:
        read.titles = usual_titles(events["item"].array, found["title"])
        if read.titles is None:
            del read.roles[header[places["title"]]]
    read.unused = [name for name in header if name and name not in read.roles]
    return read


def _wanted_columns(settings: DataSettings, is_part: bool, is_history: bool) -> dict[str, Column]:
    """The columns that are looked up by name, by role."""
    wanted = {
        "user": column(settings, "USER_ID_FIELD", required=True),
        "item": column(settings, "ITEM_ID_FIELD", required=True),
    }
    if settings.RATING_FIELD:
        wanted["rating"] = column(settings, "RATING_FIELD")
    if isinstance(settings.threshold, dict):
        [name] = settings.threshold
        if name not in ("rating", settings.RATING_FIELD):
            wanted["rating"] = Column([name], "threshold")
        elif "rating" in wanted:
            wanted["rating"] = Column(wanted["rating"].names, "threshold")
    elif is_named(settings, "LABEL_FIELD"):  # Beside a threshold it names the label that RecBole makes, not a column.
        wanted["label"] = column(settings, "LABEL_FIELD")
    if is_named(settings, "EVENT_FIELD"):
        wanted["event"] = column(settings, "EVENT_FIELD")
    if settings.TIME_FIELD:
        wanted["time"] = column(settings, "TIME_FIELD")
    if is_part:
        wanted["intervened"] = Column(column(settings, "INTERVENE_MASK").names)
        wanted["history"] = Column([name + LIST_SUFFIX for name in wanted["item"].names])
    for name in settings.val_interval or {}:
        filtered = wanted["rating"].names if name == "rating" and "rating" in wanted else [name]
        wanted[f"filter {name}"] = Column(filtered, "val_interval")
    if is_history:
        wanted |= {role: Column(one.names) for role, one in wanted.items() if role not in ("user", "item")}
    return wanted


def _find_columns(
    table: Table, wanted: Mapping[str, Column], settings: DataSettings, is_part: bool, is_history: bool
) -> tuple[dict[str, int], list[int], list[str]]:
    """The places of the columns that have a role, those of others that may hold feedback, and notes on the choice."""
    ignored = {plain(name): name for name in settings.ignore_columns or []}
    for name in ignored.keys() - set(map(plain, table.header)):
        if not (is_history or is_part):
            hint = nearest(ignored[name], map(shown, table.header))
            raise InputError(f"Found no column '{ignored[name]}' (ignore_columns) in {table.where}. {hint}")
    header = ["" if plain(name) in ignored else name for name in table.header]
    places = require(header, wanted, table.where)
    if not settings.infer_columns:
        return places, [], []

    taken = {place for role, place in places.items() if not role.startswith("filter")}
    free = {shown(name): place for place, name in enumerate(header) if plain(name) and place not in taken}
    heads = dict(zip(free, table.read_head(list(free.values())), strict=True)) if free else {}
    heads = {name: head for name, head in heads.items() if values.is_plain(head.type)}
    notes = []
    if "time" in wanted and "time" not in places and not is_named(settings, "TIME_FIELD"):
        dates = date_columns(heads)
        if len(dates) == 1:
            places["time"] = free[dates[0]]
            del heads[dates[0]]
        elif dates:
            flags = " or ".join(flag("TIME_FIELD", name) for name in dates)
            notes.append(f"Several columns hold dates, and none is used. To use one, give {flags}.")
    if not (is_history or settings.item_file):
        for place in match(list(heads), {"title": Column(names.TITLES)}, table.where).values():
            name = list(heads)[place]
            places["title"] = free[name]
            del heads[name]
    return places, [free[name] for name in judging.worth_reading(heads, settings)], notes


def _rows_to_keep(
    events: pd.DataFrame, found: Mapping[str, pa.ChunkedArray], settings: DataSettings
) -> tuple[np.ndarray, dict[str, int]]:
    """Which rows stay, and how many go for each reason. A row with neither a user nor an item is a blank line."""
    has_user, has_item = events["user"].notna().to_numpy(), events["item"].notna().to_numpy()
    complete = has_user & has_item
    kept = complete.copy()
    for name, rule in (settings.val_interval or {}).items():
        if (cells := found.get(f"filter {name}")) is None:
            continue
        cells = cells.filter(complete)
        if isinstance(rule, str):
            kept[complete] &= values.within(values.numbers(cells, name), rule)
        else:
            kept[complete] &= values.ids(cells, name).isin([str(value) for value in rule])
    dropped = {
        "with no user or no item": int((has_user != has_item).sum()),
        "outside val_interval": int(complete.sum() - kept.sum()),
    }
    if settings.anonymous_users == "drop":
        anonymous = is_anonymous(events["user"].array[kept])
        dropped["of anonymous users"] = int(anonymous.sum())
        kept[kept] = ~anonymous
    return kept, {reason: count for reason, count in dropped.items() if count}


def _unroll(targets: pd.DataFrame, histories: pa.ChunkedArray, separator: str) -> pd.DataFrame:
    """Rows of a history and its target, as one row an event. `time` counts back from the target, which has 0."""
    lists = pc.split_pattern(histories.combine_chunks(), separator)
    owner = pc.list_parent_indices(lists).to_numpy()
    past = pd.DataFrame(
        {
            "user": targets["user"].array[owner],
            "item": lists.flatten().to_pandas(),
            "time": np.arange(len(owner)) - lists.offsets.to_numpy()[1:][owner],
            "sequence": owner,
        }
    )
    events = pd.concat([past[past["item"] != ""], targets.assign(time=0, sequence=targets.index)], ignore_index=True)
    events = events.sort_values(["sequence", "time"], ignore_index=True)
    return events.astype({"item": "category"}).assign(verdict=np.int8(Verdict.LIKE))
