"""A split as RecBole atomic files."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from recbole_debias.config import Config
from recbole_debias.config.config import Data, Files, given_settings
from recbole_debias.data.prepare import log_split, prepare_rows
from recbole_debias.data.rows import PARTS
from recbole_debias.outputs import check_replaceable, expanded, unrecognisable
from recbole_debias.serving.writing import write_delimited
from recbole_debias.settings import layers
from recbole_debias.settings.files import PROPERTIES, read_settings
from recbole_debias.storage import atomic
from recbole_debias.terminal import logging_to_screen


def split(
    dataset: Data,
    output: str | os.PathLike[str],
    config_file_list: Files = None,
    config_dict: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, dict[str, Any]]:
    """Write the likes to `output/<its name>.{train,valid,test}.inter`. Returns each part's rows and entropy.

    A split looks like any other data, so files that exist are replaced only with `overwrite`.
    """
    folder = expanded(output)
    paths = {part: folder / f"{folder.resolve().name}.{name}.inter" for name, part in PARTS.items()}
    check_replaceable(dict.fromkeys(paths.values(), unrecognisable), overwrite)
    with logging_to_screen() as set_level, ExitStack() as all_or_none:
        settings = {**(config_dict or {}), **settings}
        given = layers.merge(*given_settings(config_file_list, settings))
        config = Config(None, dataset, config_file_list, settings)
        if config.typed.eval_args.split == "auto" and "split" not in given.get("eval_args", {}):
            # Parts for other tools are for comparing debiasing methods, even when they are made of one's own file.
            config["eval_args.split"] = read_settings(PROPERTIES / "overall.yaml")["eval_args"]["split"]
        set_level(config.typed.state)
        rows = prepare_rows(config)
        log_split(rows)
        user_ids, item_ids = pa.array(rows.user_ids), pa.array(rows.item_ids)
        for part, path in paths.items():
            chosen = np.flatnonzero(rows.likes(part))
            if rows.given_time is not None and rows.time is not None:  # Rows of equal time are read in file order.
                chosen = chosen[np.lexsort((rows.time[chosen], rows.user[chosen]))]
            columns = {
                "user_id:token": user_ids.take(rows.user[chosen]),
                "item_id:token": item_ids.take(rows.item[chosen]),
            }
            if (times := rows.file_time) is not None:
                columns["timestamp:float"] = pa.array(times[chosen], from_pandas=True)
            if rows.intervened is not None:
                columns["intervene_mask:token"] = pa.array(["False", "True"]).take(rows.intervened[chosen].view("int8"))
            with all_or_none.enter_context(atomic(path)).open("wb") as file:
                write_delimited(file, [pa.table(columns)], "\t")
    return rows.summary()
