"""Interactions and item titles, read into frames with fixed column names."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_debias.config import Config
from recbole_debias.config.schema import parse_intervals
from recbole_debias.data import values
from recbole_debias.data.table import Column, Layout, plain, read_columns
from recbole_debias.errors import InputError

logger = logging.getLogger(__name__)


def _with_id(*nouns: str) -> list[str]:
    return [*(f"{noun}_id" for noun in nouns), *nouns]


_ITEM_NOUNS = ("item", "movie", "product", "book", "article", "track", "song", "video", "artist", "game", "business")
# The first name of each is the setting's default.
_USUAL_NAMES = {
    "USER_ID_FIELD": [*_with_id("user", "customer", "visitor", "member", "reviewer", "client", "session"), "uid"],
    "ITEM_ID_FIELD": [*_with_id(*_ITEM_NOUNS, "anime", "news", "content"), "iid", "sku", "asin", "isbn", "stock_code"],
    "RATING_FIELD": ["rating", "ratings", "stars", "overall", "book_rating", "star_rating", "user_rating", "score"],
    "TIME_FIELD": [
        "timestamp",
        "time",
        "datetime",
        "date",
        "ts",
        "created_at",
        "event_time",
        "unix_review_time",
        "invoice_date",
        "order_date",
    ],
    "INTERVENE_MASK": ["intervene_mask"],
}
_TITLE_NAMES = ["title", "name", *(f"{noun}_{kind}" for noun in _ITEM_NOUNS for kind in ("title", "name"))]


def column(config: Config, setting: str, required: bool = False) -> Column:
    """A column that the user names must exist; otherwise its usual names are tried."""
    usual = _USUAL_NAMES[setting]
    if config[setting] != usual[0]:
        return Column([config[setting]], setting)
    return Column(usual, setting if required else None)


def names_rating(config: Config, name: str) -> bool:
    names = column(config, "RATING_FIELD").names if config["RATING_FIELD"] else []
    return plain(name) in map(plain, ["rating", *names])


def within(numbers: np.ndarray, intervals: str) -> np.ndarray:
    inside = np.zeros(len(numbers), bool)
    for opening, low, high, closing in parse_intervals(intervals):
        above = numbers >= low if opening == "[" else numbers > low
        inside |= above & (numbers <= high if closing == "]" else numbers < high)
    return inside


def read_interactions(
    source: Path | pd.DataFrame, config: Config, is_part: bool = False, is_history: bool = False
) -> pd.DataFrame:
    """Columns `user` and `item`; `rating`, `time` and `intervened` where the source has them.

    A history needs only users and items, whatever other columns the run was trained with.
    """
    wanted = {"user": column(config, "USER_ID_FIELD", True), "item": column(config, "ITEM_ID_FIELD", True)}
    if config["RATING_FIELD"]:
        wanted["rating"] = column(config, "RATING_FIELD")
    if isinstance(config["threshold"], dict):
        [name] = config["threshold"]
        if name not in ("rating", config["RATING_FIELD"]):
            wanted["rating"] = Column([name], "threshold")
        elif "rating" in wanted:
            wanted["rating"] = Column(wanted["rating"].names, "threshold")
    if config["TIME_FIELD"]:
        wanted["time"] = column(config, "TIME_FIELD")
    if is_part:
        wanted["intervened"] = Column(column(config, "INTERVENE_MASK").names)
        wanted["history"] = Column([name + config["LIST_SUFFIX"] for name in wanted["item"].names])
    filters = config["val_interval"] or {}
    for name in filters:
        names = wanted["rating"].names if name == "rating" and "rating" in wanted else [name]
        wanted[f"filter {name}"] = Column(names, "val_interval")
    if is_history:
        wanted |= {role: Column(one.names) for role, one in wanted.items() if role not in ("user", "item")}
    order = ["user_id", "item_id", "rating", "timestamp"]
    found = read_columns(
        source, wanted, Layout(config["encoding"], config["field_separator"], config["columns"], order)
    )

    frame = pd.DataFrame({role: values.ids(found[role], role) for role in ("user", "item")})
    complete = (frame["user"].notna() & frame["item"].notna()).to_numpy()
    if not complete.all():
        if half_empty := int((frame["user"].notna() != frame["item"].notna()).sum()):
            logger.warning("Dropped %s rows with no user or no item.", f"{half_empty:,}")
        frame = frame[complete].reset_index(drop=True)
        found = {role: cells.filter(complete) for role, cells in found.items()}
    if frame.empty:
        raise InputError(
            f"{source if isinstance(source, Path) else 'The DataFrame'} has no rows of a user and an item."
        )
    if "history" in found:
        return _unroll(frame, found["history"], config["seq_separator"])
    if "rating" in found:
        frame["rating"] = values.numbers(found["rating"], "rating")
    if "time" in found:
        frame["time"] = values.times(found["time"], config["time_format"])
    if "intervened" in found:
        frame["intervened"] = values.marks(found["intervened"], config["INTERVENE_MASK"])
    frame["wanted"] = True
    for name, rule in filters.items():
        if (cells := found.get(f"filter {name}")) is None:
            continue
        is_interval = isinstance(rule, str)
        frame["wanted"] &= (
            within(values.numbers(cells, name), rule) if is_interval else values.ids(cells, name).isin(map(str, rule))
        )
    return frame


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
    return events.astype({"item": "category"}).assign(wanted=True)


def read_titles(path: Path, config: Config) -> pd.Series:
    """Titles by item id."""
    id_names = [config["ITEM_ID_FIELD"], *_USUAL_NAMES["ITEM_ID_FIELD"], "id"]
    wanted = {"item": Column(id_names, "ITEM_ID_FIELD"), "title": Column(_TITLE_NAMES, "item_file")}
    found = read_columns(path, wanted, Layout(config["encoding"], double_colon_names=["item_id", "title", "genres"]))
    titles = pd.Series(found["title"].cast(pa.string()).to_numpy(), np.asarray(values.ids(found["item"], "item")))
    return titles[~titles.index.duplicated()]
