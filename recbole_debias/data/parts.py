"""Giving each like its part, by the rule that the settings name. The split by time is in `by_time.py`."""

import logging
from dataclasses import replace

import numpy as np
import torch
from recbole.data.dataset import Dataset as RecBoleDataset
from recbole.data.interaction import Interaction

from recbole_debias.config import Config
from recbole_debias.data import splits
from recbole_debias.data.rows import Part, Rows

logger = logging.getLogger(__name__)

AUTO_SHARES = [0.8, 0.1, 0.1]


def complete_parts(rows: Rows, config: Config, rng: np.random.Generator) -> Rows:
    """Already split files, with a validation part cut from training if they have none."""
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


def split_likes(rows: Rows, config: Config, rng: np.random.Generator) -> Rows:
    args, liked = config["eval_args"], rows.liked
    user, item, time = rows.user[liked], rows.item[liked], None if rows.time is None else rows.time[liked]
    part, intervened = rows.part.copy(), None
    if not liked.any():
        return rows
    if args["split"] == "auto":
        order, which = rng.permutation(len(user)), "a random share of each user's likes"
        if time is not None and np.count_nonzero(np.isfinite(np.unique(time))) > 1:
            # Rows of equal time are taken in random order, and those with no time count as the oldest.
            order[np.lexsort((order, np.nan_to_num(time, nan=-np.inf)))] = np.arange(len(user))
            which = "each user's latest likes"
        part[liked] = splits.last_rows_split(user, order, AUTO_SHARES, rng)
        return replace(rows, part=part, method=f"auto {AUTO_SHARES} ({which} held out; not intervened)")
    [(name, shares)] = args["split"].items()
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
