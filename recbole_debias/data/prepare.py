"""From a source to split rows."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import torch
from pandas.api.types import union_categoricals
from recbole.data.dataset import Dataset as RecBoleDataset
from recbole.data.interaction import Interaction

from recbole_debias.config import Config
from recbole_debias.data import cleaning, splits
from recbole_debias.data.cleaning import codes, keep
from recbole_debias.data.download import download
from recbole_debias.data.reading import read_interactions, read_titles
from recbole_debias.data.rows import PADDING, PARTS, Part, Rows
from recbole_debias.data.sequences import join_sequence_files
from recbole_debias.errors import InputError

logger = logging.getLogger(__name__)


def prepare_rows(config: Config) -> Rows:
    is_split = config.source.kind == "parts"
    frame = _read_parts(config) if is_split else _read_whole(config)
    pyarrow.default_memory_pool().release_unused()  # Arrow would keep the memory of the file's text for itself.
    logger.info("Read %s rows from %s.", f"{len(frame):,}", config.dataset)
    frame = keep(frame, frame.pop("wanted").to_numpy(), "outside val_interval")
    for name in ("user", "item"):  # Sorted ids make every later step independent of the order of the rows.
        frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories.sort_values())
    frame = _settle_time(frame, config)
    frame = cleaning.one_row_a_pair(frame, config)
    frame = frame.assign(liked=cleaning.likes(frame, config))
    counted = frame["liked"] & (frame["part"] == Part.TRAIN) if is_split else frame["liked"]
    kept = cleaning.in_core(frame, counted.to_numpy(), config)
    frame = keep(frame, kept, "outside user_inter_num_interval, item_inter_num_interval or user_sample")
    rows = _to_rows(frame)
    del frame, counted, kept
    rng = np.random.default_rng(config["split_seed"])
    rows = _complete_parts(rows, config, rng) if is_split else _split(rows, config, rng)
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


def _read_whole(config: Config) -> pd.DataFrame:
    source = config.source
    if source.kind == "own":
        return read_interactions(source.path if config.frame is None else config.frame, config)
    if not source.path.exists():
        download(source, config.dataset, config["download_url"], config["show_progress"])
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


def _settle_time(frame: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Where order matters, rows need a time, and rows of equal time keep the order of the file."""
    if not (config.is_sequential or config["eval_args"]["order"] == "TO" and config.source.kind != "parts"):
        return frame
    if "time" not in frame or frame["time"].nunique() < 2:
        needs = config["model"] if config.is_sequential else "eval_args order TO"
        raise InputError(f"{needs} needs the order of events, and {config.dataset} has none: no times, no histories.")
    frame = keep(frame, frame["time"].notna().to_numpy(), "with no time")
    return frame.assign(time=frame["time"].rank(method="first"))


def _to_rows(frame: pd.DataFrame) -> Rows:
    if "part" not in frame:  # The catalogue is what someone liked; dislikes within it are remembered.
        liked = frame["liked"].to_numpy()
        known = [np.bincount(ids, liked)[ids] > 0 for ids in (codes(frame, "user"), codes(frame, "item"))]
        frame = frame.assign(part=np.where(liked, Part.TRAIN, Part.KNOWN).astype(np.int8))[known[0] & known[1]]

    def number(name: str) -> tuple[np.ndarray, list[str]]:
        names = frame[name].cat.categories
        used = np.bincount(codes(frame, name), minlength=len(names)) > 0
        return np.cumsum(used, dtype=np.int32)[codes(frame, name)], [PADDING, *names[used]]

    (user, user_ids), (item, item_ids) = number("user"), number("item")
    kinds = {"part": np.int8, "liked": bool, "time": np.float64, "rating": np.float32, "intervened": bool}
    columns = {name: frame[name].to_numpy(kind) for name, kind in kinds.items() if name in frame}
    return Rows(user=user, item=item, user_ids=user_ids, item_ids=item_ids, **columns)


def _complete_parts(rows: Rows, config: Config, rng: np.random.Generator) -> Rows:
    if (rows.part == Part.VALID).any():
        return replace(rows, method="already split files")
    train, part, args = np.flatnonzero(rows.likes(Part.TRAIN)), rows.part.copy(), config["eval_args"]
    if not len(train):
        return replace(rows, method="already split files")
    if config.is_sequential:
        assert rows.time is not None
        cut = splits.last_event_cut(rows.user[train], rows.time[train], args["valid_share"], rng)
        rule = f"the last training item of {len(cut):,} users"
    else:
        cut = splits.validation_cut(rows.user[train], rows.item[train], args["valid_share"], args["valid_quota"], rng)
        rule = "cut from training, evenly over items"
    part[train[cut]] = Part.VALID
    return replace(rows, part=part, method=f"already split files; validation is {rule}")


def _split(rows: Rows, config: Config, rng: np.random.Generator) -> Rows:
    args, liked = config["eval_args"], rows.liked
    [(name, shares)] = args["split"].items()
    user, item, time = rows.user[liked], rows.item[liked], None if rows.time is None else rows.time[liked]
    part, intervened = rows.part.copy(), None
    if not liked.any():
        return rows
    if name == "IS":
        part[liked] = splits.dtdn_split(user, item, shares, args["cap"], rng)
    elif name == "DICE":
        intervened = np.zeros_like(liked)
        part[liked], intervened[liked] = splits.dice_split(item, shares, args["cap"], rng)
    elif name == "MACR":
        part[liked] = splits.macr_split(item, time, shares, args["cap"], args["quota"], rng)
    else:
        order = rng.permutation(len(user)) if args["order"] == "RO" or time is None else np.argsort(time)
        part[liked] = _recbole_split(user, order, config)
    origin = {"IS": "intervened, as in DTDN", "DICE": "intervened, as in DICE", "MACR": "per-item quota, as in MACR"}
    method = f"{name} {shares} ({origin.get(name, 'by RecBole, not intervened')})"
    return replace(rows, part=part, intervened=intervened, method=method)


def _recbole_split(user: np.ndarray, order: np.ndarray, config: Config) -> np.ndarray:
    """RecBole's own `RS` or `LS`, run on a table of row numbers."""
    table = RecBoleDataset.__new__(RecBoleDataset)
    table.config, table.logger = config, logger
    table.inter_feat = Interaction({"user": torch.from_numpy(user[order]), "row": torch.from_numpy(order)})
    args = config["eval_args"]
    if "RS" in args["split"]:
        pieces = table.split_by_ratio(args["split"]["RS"], "user" if args["group_by"] == "user" else None)
    else:
        pieces = table.leave_one_out("user", args["split"]["LS"])
    part = np.empty(len(user), np.int8)
    for number, piece in enumerate(pieces):
        part[piece.inter_feat["row"].numpy()] = number
    return part


def titles_of(rows: Rows, config: Config) -> list[str] | None:
    if not config["item_file"]:
        return None
    titles = read_titles(Path(config["item_file"]), config).reindex(rows.item_ids[1:])
    if titles.isna().all():
        raise InputError(f"{config['item_file']} has no title for any item of the data, such as '{rows.item_ids[1]}'.")
    logger.info("Found titles for %s of %s items.", f"{titles.count():,}", f"{len(titles):,}")
    return ["", *titles.fillna("")]
