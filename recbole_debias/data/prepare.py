"""From a source to split rows."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow

from recbole_debias.config import Config
from recbole_debias.config.combinations import refuse_ignored
from recbole_debias.data import by_time, cleaning
from recbole_debias.data.cleaning import keep
from recbole_debias.data.feedback.standing import Timelines, codes
from recbole_debias.data.parts import AUTO_SHARES, complete_parts, split_likes
from recbole_debias.data.reading.titles import read_titles
from recbole_debias.data.rows import PADDING, PARTS, Part, Rows
from recbole_debias.data.sources import read_source
from recbole_debias.errors import InputError

logger = logging.getLogger(__name__)

# What it takes for `split: auto` to split by time.
_LEAST_RETURNING = 200
_MOST_UNDATED = 0.1


def prepare_rows(config: Config) -> Rows:
    refuse_ignored(config)
    frame, titles = read_source(config)
    is_split = config.source.kind == "parts"
    pyarrow.default_memory_pool().release_unused()  # Arrow would keep the memory of the file's text for itself.
    if frame.empty:
        raise InputError("No rows are left after dropping those outside val_interval or of anonymous users.")
    for name in ("user", "item"):  # Sorted ids make every later step independent of the order of the rows.
        frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories.sort_values())
    frame = _with_turns(frame, config)
    cleaning.judge_ratings(frame, config, _known_rows(frame, config))
    rows = None if is_split else _split_by_time(frame, config)
    if rows is None:
        frame = _filtered_pairs(frame, config)
        rows = _to_rows(frame)
        del frame
        rng = np.random.default_rng(config["split_seed"])
        rows = complete_parts(rows, config, rng) if is_split else split_likes(rows, config, rng)
    logger.info(
        "  Kept %s likes of %s users and %s items.", *(f"{n:,}" for n in (rows.liked.sum(), *np.add(rows.shape, -1)))
    )
    for name, part in PARTS.items():
        if not rows.likes(part).any():
            raise InputError(
                f"The {name} part is empty after filtering and splitting ({rows.method}). There are too few likes: "
                f"{rows.liked.sum():,}, from {rows.shape[0] - 1:,} user(s) and {rows.shape[1] - 1:,} item(s)."
            )
    return thin_intervened(
        replace(rows, titles=titles_of(rows, config, titles)), config["keep_intervened"], config["split_seed"]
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
    logger.info("Split: %s", rows.method)
    for name, part in rows.summary().items():
        logger.info("  %-5s %11s rows, entropy %.3f", name, f"{part['rows']:,}", part["entropy"])


def _known_rows(events: pd.DataFrame, config: Config) -> np.ndarray | slice:
    """The rows that may set the scale of the ratings: not those that are known beforehand to be held out."""
    if "part" in events:
        return (events["part"] == Part.TRAIN).to_numpy()
    split = config["eval_args"]["split"]
    if split != "auto" and len(split.get("TS", [])) == 2 and by_time.can_be_cut(events):
        time = events["time"].to_numpy()
        return time < by_time.given_cuts(split["TS"], time)[0]
    return slice(None)


def _with_turns(frame: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Where order matters, rows need a time, and rows of equal time keep the order of the file."""
    if not (config.is_sequential or config["eval_args"]["order"] == "TO" and config.source.kind != "parts"):
        return frame
    if "turn" in frame:
        return frame.assign(turn=frame["turn"].rank())
    if "time" not in frame or frame["time"].nunique() < 2:
        needs = config["model"] if config.is_sequential else "eval_args order TO"
        raise InputError(f"{needs} needs the order of events, and {config.dataset} has none: no times, no histories.")
    frame = keep(frame, frame["time"].notna().to_numpy(), "with no time")
    return frame.assign(turn=frame["time"].rank(method="first"))


def _filtered_pairs(frame: pd.DataFrame, config: Config) -> pd.DataFrame:
    """One row for each pair that passes the filters. Held-out rows of already split files have no say in those."""
    frame = cleaning.one_row_a_pair(frame, config)
    counted = (frame["part"] == Part.TRAIN).to_numpy() if "part" in frame else np.ones(len(frame), bool)
    kept = cleaning.in_core(frame, counted & frame["liked"].to_numpy(), config, config["user_sample"])
    frame = keep(frame, kept, "outside user_inter_num_interval, item_inter_num_interval or user_sample")
    if "part" in frame:
        return frame
    liked = frame["liked"].to_numpy()
    return _in_catalogue(frame.assign(part=np.where(liked, Part.TRAIN, Part.KNOWN).astype(np.int8)), liked)


def _in_catalogue(pairs: pd.DataFrame, liked: np.ndarray) -> pd.DataFrame:
    """The catalogue is what someone liked; dislikes within it are remembered."""
    user_likes, item_is_liked = (
        np.bincount(ids, liked)[ids] > 0 for ids in (codes(pairs, "user"), codes(pairs, "item"))
    )
    kept = user_likes & item_is_liked
    return pairs if kept.all() else pairs[kept]


def _split_by_time(events: pd.DataFrame, config: Config) -> Rows | None:
    """`None` if another split is asked for, or if the choice is ours and the times cannot carry this one."""
    split = config["eval_args"]["split"]
    is_asked = split != "auto"
    if is_asked and "TS" not in split:
        return None
    if not by_time.can_be_cut(events):
        if is_asked:
            raise InputError(f"The split TS needs rows of at least three different times; {config.dataset} has none.")
        return None
    time, rule = events["time"].to_numpy(), split["TS"] if is_asked else AUTO_SHARES
    undated = int(np.isnan(time).sum())
    if not is_asked and undated > _MOST_UNDATED * len(time):
        return None
    timelines = Timelines(events, config["rm_dup_inter"])
    cuts = by_time.given_cuts(rule, time) if len(rule) == 2 else by_time.cuts_by_shares(rule, events, timelines)
    pairs = by_time.pairs_by_period(events, timelines, cuts, config)
    del timelines
    if not is_asked and (returning := by_time.returning_users(pairs)) < _LEAST_RETURNING:
        message = "  Not split by time: a later part would have %d users with a history, and it takes %d."
        logger.info(message, returning, _LEAST_RETURNING)
        return None
    logger.info(
        "  Made %s pairs of a user and an item, each in the part in which it was first liked.", f"{len(pairs):,}"
    )
    cleaning.say_which_pairs_are_no_likes(pairs["verdict"].to_numpy())
    if undated:
        logger.warning(
            "  %s rows have no time: they are in no part, and only a refit learns from them.", f"{undated:,}"
        )
    first, second = (by_time.time_as_text(cut, by_time.ticks_a_second(time)) for cut in cuts)
    method = f"TS {list(rule)} (by time: validation from {first}, test from {second})"
    pairs = _in_catalogue(pairs, np.any([pairs[name].notna() for name in by_time.LATEST], axis=0))
    return replace(_to_rows(pairs), method=method)


def _to_rows(frame: pd.DataFrame) -> Rows:
    def number(name: str) -> tuple[np.ndarray, list[str]]:
        names = frame[name].cat.categories
        used = np.bincount(codes(frame, name), minlength=len(names)) > 0
        return np.cumsum(used, dtype=np.int32)[codes(frame, name)], [PADDING, *names[used]]

    (user, user_ids), (item, item_ids) = number("user"), number("item")
    kinds = {"part": np.int8, "liked": bool, "time": np.float64, "rating": np.float32, "intervened": bool}
    columns = {name: frame[name].to_numpy(kind) for name, kind in kinds.items() if name in frame}
    if "turn" in frame:
        columns |= {"time": frame["turn"].to_numpy(np.float64), "given_time": columns["time"]}
    if by_time.LATEST[0] in frame:
        columns["latest"] = np.column_stack([frame[name] for name in by_time.LATEST])
    return Rows(user=user, item=item, user_ids=user_ids, item_ids=item_ids, **columns)


def titles_of(rows: Rows, config: Config, in_events: pd.Series | None = None) -> list[str] | None:
    """Those of `item_file`, or else those that came with the events."""
    titles = read_titles(Path(config["item_file"]), config) if config["item_file"] else in_events
    if titles is None:
        return None
    titles = titles.reindex(rows.item_ids[1:])
    if config["item_file"] and titles.isna().all():
        raise InputError(f"{config['item_file']} has no title for any item of the data, such as '{rows.item_ids[1]}'.")
    logger.info("  Found titles for %s of %s items.", f"{titles.count():,}", f"{len(titles):,}")
    return ["", *titles.fillna("")]
