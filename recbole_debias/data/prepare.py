"""From a source to split rows."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow

from recbole_debias import registry
from recbole_debias.config import Config
from recbole_debias.config.combinations import refuse_ignored
from recbole_debias.data import cleaning
from recbole_debias.data.already_split import AlreadySplit
from recbole_debias.data.approval import approvals, opinions_by_part
from recbole_debias.data.catalogue import described, limited
from recbole_debias.data.cleaning import keep
from recbole_debias.data.feedback.standing import codes
from recbole_debias.data.rows import LATEST, OPINIONS, PADDING, PARTS, Part, Rows
from recbole_debias.data.sources import read_source
from recbole_debias.data.splitting import Split
from recbole_debias.errors import InputError

logger = logging.getLogger(__name__)


def prepare_rows(config: Config) -> Rows:
    """Read the data that `config` names, settle which rows are likes, filter them and split them."""
    refuse_ignored(config)
    settings = config.typed
    events, titles = read_events(config)
    split = _split_of(config)
    cleaning.judge_ratings(events, settings, split.events_for_rating_scale(events))
    pairs = split.pairs(events)
    del events  # On a large file, each of these tables takes much of the memory.
    rows = to_rows(pairs)
    opinions = np.column_stack([pairs[name] for name in OPINIONS]) if OPINIONS[0] in pairs else None
    del pairs
    rng = np.random.default_rng(settings.seed_of_split)
    rows = limited(rows, settings)
    if rows.liked.any():
        rows = split.divide(rows, rng)
    rows = replace(rows, method=split.describe())
    _require_three_parts(rows)
    if settings.use_dislikes and (opinions is not None or not rows.liked.all()):
        opinions = opinions_by_part(rows, split.parts_of_opinions(rows, rng)) if opinions is None else opinions
        rows = replace(rows, approvals=approvals(rows, opinions))
    return thin_intervened(described(rows, settings, titles), settings.keep_intervened, settings.seed_of_split)


def read_events(config: Config) -> tuple[pd.DataFrame, pd.Series | None]:
    """The events with their ids in sorted order, and the titles that they carry."""
    events, titles = read_source(config)
    pyarrow.default_memory_pool().release_unused()  # Arrow would keep the memory of the file's text for itself.
    if events.empty:
        raise InputError("No rows are left after dropping those outside val_interval or of anonymous users.")
    for name in ("user", "item"):  # Sorted ids make every later step independent of the order of the rows.
        events[name] = events[name].cat.reorder_categories(events[name].cat.categories.sort_values())
    return _with_turns(events, config), titles


def _split_of(config: Config) -> Split:
    if config.source.kind == "parts":
        return AlreadySplit(config.typed, config.is_sequential)
    return registry.splits.get(config.typed.eval_args.split_name)(config.typed)


def _require_three_parts(rows: Rows) -> None:
    likes, users, items = (f"{count:,}" for count in (rows.liked.sum(), rows.shape[0] - 1, rows.shape[1] - 1))
    logger.info("  Kept %s likes of %s users and %s items.", likes, users, items)
    for name, part in PARTS.items():
        if not rows.likes(part).any():
            raise InputError(
                f"The {name} part is empty after filtering and splitting ({rows.method}). There are too few likes: "
                f"{likes}, from {users} user(s) and {items} item(s)."
            )


def thin_intervened(rows: Rows, share: float, seed: int) -> Rows:
    """Keep about this share of the intervened training rows; a smaller share keeps a subset of a larger one's."""
    if share == 1:
        return rows
    if rows.intervened is None:
        raise InputError("keep_intervened needs intervened training rows: the DICE split, or files with a mask.")
    is_intervened = rows.intervened & (rows.part == Part.TRAIN)
    kept = ~is_intervened
    kept[is_intervened] = np.random.default_rng([seed, 1]).random(is_intervened.sum()) < share
    return rows.only(kept)


def log_split(rows: Rows) -> None:
    """Log how the rows were split, and the size of each part."""
    logger.info("Split: %s", rows.method)
    for name, part in rows.summary().items():
        logger.info("  %-5s %11s rows, entropy %.3f", name, f"{part['rows']:,}", part["entropy"])


def _with_turns(frame: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Where order matters, rows need a time, and rows of equal time keep the order of the file."""
    splits_in_order = config.typed.eval_args.order == "TO" and config.source.kind != "parts"
    if not (config.is_sequential or splits_in_order):
        return frame
    if "turn" in frame:
        return frame.assign(turn=frame["turn"].rank())
    if "time" not in frame or frame["time"].nunique() < 2:
        needs = config.model if config.is_sequential else "eval_args order TO"
        raise InputError(f"{needs} needs the order of events, and {config.dataset} has none: no times, no histories.")
    frame = keep(frame, frame["time"].notna().to_numpy(), "with no time")
    return frame.assign(turn=frame["time"].rank(method="first"))


def to_rows(frame: pd.DataFrame) -> Rows:
    """A table of pairs as arrays, with the users and items that occur in it numbered from 1."""

    def number(name: str) -> tuple[np.ndarray, list[str]]:
        names = frame[name].cat.categories
        used = np.bincount(codes(frame, name), minlength=len(names)) > 0
        return np.cumsum(used, dtype=np.int32)[codes(frame, name)], [PADDING, *names[used]]

    (user, user_ids), (item, item_ids) = number("user"), number("item")
    kinds = {"part": np.int8, "liked": bool, "time": np.float64, "rating": np.float32, "intervened": bool}
    columns = {name: frame[name].to_numpy(kind) for name, kind in kinds.items() if name in frame}
    if "turn" in frame:
        columns |= {"time": frame["turn"].to_numpy(np.float64), "given_time": columns["time"]}
    if LATEST[0] in frame:
        columns["latest"] = np.column_stack([frame[name] for name in LATEST])
    return Rows(user=user, item=item, user_ids=user_ids, item_ids=item_ids, **columns)
