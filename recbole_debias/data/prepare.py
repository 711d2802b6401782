"""From a source to split rows."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pandas.api.types import union_categoricals

from recbole_debias.config import Config
from recbole_debias.config.combinations import refuse_ignored
from recbole_debias.config.source import locate
from recbole_debias.data import by_time, cleaning
from recbole_debias.data.cleaning import codes, keep
from recbole_debias.data.download import download
from recbole_debias.data.parts import AUTO_SHARES, complete_parts, split_likes
from recbole_debias.data.reading import read_interactions, read_titles
from recbole_debias.data.rows import PADDING, PARTS, Part, Rows
from recbole_debias.data.sequences import join_sequence_files
from recbole_debias.errors import InputError

logger = logging.getLogger(__name__)

# What it takes for `split: auto` to split by time.
_LEAST_RETURNING = 200
_MOST_UNDATED = 0.1


def prepare_rows(config: Config) -> Rows:
    refuse_ignored(config)
    _fetch_if_missing(config)
    is_split = config.source.kind == "parts"
    frame = _read_parts(config) if is_split else _read_whole(config)
    pyarrow.default_memory_pool().release_unused()  # Arrow would keep the memory of the file's text for itself.
    logger.info("Read %s rows from %s.", f"{len(frame):,}", config.dataset)
    frame = keep(frame, frame.pop("wanted").to_numpy(), "outside val_interval")
    for name in ("user", "item"):  # Sorted ids make every later step independent of the order of the rows.
        frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories.sort_values())
    frame = _with_turns(frame, config)
    rows = None if is_split else _split_by_time(frame, config)
    if rows is None:
        frame = _filtered_pairs(frame, config)
        rows = _to_rows(frame)
        del frame
        rng = np.random.default_rng(config["split_seed"])
        rows = complete_parts(rows, config, rng) if is_split else split_likes(rows, config, rng)
    logger.info(
        "Kept %s likes of %s users and %s items.", *(f"{n:,}" for n in (rows.liked.sum(), *np.add(rows.shape, -1)))
    )
    for name, part in PARTS.items():
        if not rows.likes(part).any():
            raise InputError(
                f"The {name} part is empty after filtering and splitting ({rows.method}). There are too few likes: "
                f"{rows.liked.sum():,}, from {rows.shape[0] - 1:,} user(s) and {rows.shape[1] - 1:,} item(s)."
            )
    return thin_intervened(
        replace(rows, titles=titles_of(rows, config)), config["keep_intervened"], config["split_seed"]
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


def _fetch_if_missing(config: Config) -> None:
    if config.source.kind != "own" and not config.source.path.exists():
        download(config.source, config.dataset, config["download_url"], config["show_progress"])
        # Only now can it be seen whether the files are split already.
        config.source = locate(config.dataset, config.settings["data_path"], bool(config["benchmark_filename"]))


def _read_whole(config: Config) -> pd.DataFrame:
    source = config.source
    if source.kind == "own":
        return read_interactions(source.path if config.frame is None else config.frame, config)
    return read_interactions(source.path / f"{source.name}.inter", config)


def _read_parts(config: Config) -> pd.DataFrame:
    source = config.source
    names = config["benchmark_filename"] or [name for name in PARTS if name != "valid" or source.part(name).exists()]
    parts = list(Part)[:3] if len(names) == 3 else [Part.TRAIN, Part.TEST]
    frames = [
        read_interactions(source.part(name), config, is_part=True).assign(part=np.int8(part))
        for name, part in zip(names, parts, strict=True)
    ]
    for name in ("user", "item"):
        ids = union_categoricals([frame[name] for frame in frames]).categories
        frames = [frame.assign(**{name: frame[name].cat.set_categories(ids)}) for frame in frames]
    if "intervened" in frames[0]:
        frames = [frame if "intervened" in frame else frame.assign(intervened=True) for frame in frames]
    elif config["INTERVENE_MASK"] != "intervene_mask":
        raise InputError(f"Found no column '{config['INTERVENE_MASK']}' (INTERVENE_MASK) in {source.part(names[0])}.")
    for name in ("rating", "sequence"):
        if len({name in frame for frame in frames}) > 1:
            raise InputError(f"Only some parts in {source.path} have a {name} column.")
    shared = [name for name in frames[0] if all(name in frame for frame in frames)]
    frame = pd.concat([frame[shared] for frame in frames], ignore_index=True)
    return join_sequence_files(frame) if "sequence" in frame else frame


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
    if "liked" not in frame:
        frame = frame.assign(liked=cleaning.likes(frame, config, counted))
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
    return pairs[user_likes & item_is_liked]


def _split_by_time(events: pd.DataFrame, config: Config) -> Rows | None:
    """`None` if another split is asked for, or if the choice is ours and the times cannot carry this one."""
    split = config["eval_args"]["split"]
    is_asked = split != "auto"
    if is_asked and "TS" not in split:
        return None
    if "time" not in events or events["time"].nunique() < 3:
        if is_asked:
            raise InputError(f"The split TS needs rows of at least three different times; {config.dataset} has none.")
        return None
    time, rule = events["time"].to_numpy(), split["TS"] if is_asked else AUTO_SHARES
    undated = int(np.isnan(time).sum())
    if not is_asked and undated > _MOST_UNDATED * len(time):
        return None
    cuts = by_time.given_cuts(rule, time) if len(rule) == 2 else None
    events["liked"] = cleaning.likes(events, config, time < cuts[0] if cuts else slice(None))
    cuts = cuts or by_time.cuts_by_shares(rule, events)
    pairs = by_time.pairs_by_period(events, cuts, config)
    if not is_asked and (returning := by_time.returning_users(pairs)) < _LEAST_RETURNING:
        message = "Not split by time: a later part would have %d users with a history, and it takes %d."
        logger.info(message, returning, _LEAST_RETURNING)
        return None
    logger.info("Made %s pairs of a user and an item, each in the part in which it was first liked.", f"{len(pairs):,}")
    if undated:
        logger.warning("%s rows have no time: they are in no part, and only a refit learns from them.", f"{undated:,}")
    first, second = (by_time.time_as_text(cut, by_time.ticks_a_second(time)) for cut in cuts)
    method = f"TS {list(rule)} (by time: validation from {first}, test from {second})"
    return replace(_to_rows(_in_catalogue(pairs, pairs[by_time.LATEST].notna().any(axis=1).to_numpy())), method=method)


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
        columns["latest"] = np.ascontiguousarray(frame[by_time.LATEST])
    return Rows(user=user, item=item, user_ids=user_ids, item_ids=item_ids, **columns)


def titles_of(rows: Rows, config: Config) -> list[str] | None:
    if not config["item_file"]:
        return None
    titles = read_titles(Path(config["item_file"]), config).reindex(rows.item_ids[1:])
    if titles.isna().all():
        raise InputError(f"{config['item_file']} has no title for any item of the data, such as '{rows.item_ids[1]}'.")
    logger.info("Found titles for %s of %s items.", f"{titles.count():,}", f"{len(titles):,}")
    return ["", *titles.fillna("")]
