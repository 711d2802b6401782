"""All the events of a source, be it one table or already split files, and the summary of how they were read."""

import logging
from contextlib import nullcontext

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from recbole_debias.config import Config
from recbole_debias.data.download import download
from recbole_debias.data.reading.anonymous import refuse_anonymous
from recbole_debias.data.reading.interactions import Interactions, read_interactions
from recbole_debias.data.reading.unpacking import unzipped
from recbole_debias.data.rows import PARTS, Part
from recbole_debias.data.sequences import join_sequence_files
from recbole_debias.errors import InputError
from recbole_debias.settings.source import locate, part_files

logger = logging.getLogger(__name__)

_MOST_LISTED = 20


def read_source(config: Config) -> tuple[pd.DataFrame, pd.Series | None]:
    """The events, with a `part` if the files are split already, and the titles that they carry."""
    _fetch_if_missing(config)
    source = config.source
    if source.kind == "parts":
        read = _read_parts(config)
    else:
        path = source.path if source.kind == "own" else source.path / f"{source.name}.inter"
        table = path if config.frame is None else config.frame
        read = read_interactions(table, config.typed, adjacency=bool(config.typed.adjacency))
    if config.typed.anonymous_users == "ask":
        refuse_anonymous(read.events["user"].array)
    _log_reading(read, config)
    return read.events, read.titles


def _log_reading(read: Interactions, config: Config) -> None:
    logger.info("Read %s rows from %s.", f"{len(read.events) + sum(read.dropped.values()):,}", config.dataset)
    logger.info("  Columns: %s.", ", ".join(f"{name} ({role})" for name, role in read.roles.items()))
    if read.unused:
        more = f" and {len(read.unused) - _MOST_LISTED} more" if len(read.unused) > _MOST_LISTED else ""
        logger.info("  Not used: %s%s.", ", ".join(read.unused[:_MOST_LISTED]), more)
    for reason, count in read.dropped.items():
        level = logging.WARNING if reason.startswith("with no") else logging.INFO
        logger.log(level, "  Dropped %s rows %s.", f"{count:,}", reason)
    for note in read.notes:
        logger.info("  %s", note)


def _fetch_if_missing(config: Config) -> None:
    if config.source.kind != "own" and not config.source.path.exists():
        download(config.source, config.dataset, config.typed.download_url, config.typed.show_progress)
        # Only now can it be seen whether the files are split already.
        config.source = locate(config.dataset, config.typed.data_path, bool(config.typed.benchmark_filename))


def _read_parts(config: Config) -> Interactions:
    source, reads = config.source, {}
    with unzipped(source.path) if source.path.is_file() else nullcontext(source.path) as folder:
        for name, path in part_files(source, folder, config.typed.benchmark_filename).items():
            adjacency = config.typed.adjacency
            if adjacency is None:
                adjacency = ".txt" in path.suffixes and not config.typed.columns
            where = str(source.path / path.relative_to(folder))
            reads[name] = read_interactions(path, config.typed, is_part=True, adjacency=adjacency, where=where)
    frames = [read.events.assign(part=np.int8(PARTS.get(name, Part.TRAIN))) for name, read in reads.items()]
    if "train_skew" in reads:  # DICE keeps the intervened training rows in a file of their own.
        frames[0]["intervened"] = False
    if "intervened" not in frames[0] and config.typed.INTERVENE_MASK != "intervene_mask":
        mask = config.typed.INTERVENE_MASK
        raise InputError(f"Found no column '{mask}' (INTERVENE_MASK) in the training part of {source.path}.")

    joined = reads.pop("train")
    joined.events = _one_frame(frames, config)
    for read in reads.values():
        for reason, count in read.dropped.items():
            joined.dropped[reason] = joined.dropped.get(reason, 0) + count
        if joined.titles is not None and read.titles is not None:
            joined.titles = joined.titles.combine_first(read.titles)
    joined.notes = [f"Training part: {note}" for note in joined.notes]
    return joined


def _one_frame(frames: list[pd.DataFrame], config: Config) -> pd.DataFrame:
    for name in ("user", "item"):
        ids = union_categoricals([frame[name] for frame in frames]).categories
        frames = [frame.assign(**{name: frame[name].cat.set_categories(ids)}) for frame in frames]
    if "intervened" in frames[0]:
        frames = [frame if "intervened" in frame else frame.assign(intervened=True) for frame in frames]
    for name in ("rating", "sequence"):
        if len({name in frame for frame in frames}) > 1:
            raise InputError(f"Only some parts in {config.source.path} have a {name} column.")
    shared = [name for name in frames[0] if all(name in frame for frame in frames)]
    frame = pd.concat([frame[shared] for frame in frames], ignore_index=True)
    return join_sequence_files(frame) if "sequence" in frame else frame
