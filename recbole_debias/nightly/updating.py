"""One update, from a finished run and newer data to a new run folder."""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recbole_debias.config import Config
from recbole_debias.config.config import Data
from recbole_debias.data.prepare import prepare_rows
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.nightly.changes import Changes
from recbole_debias.nightly.earlier_run import EarlierRun
from recbole_debias.nightly.id_axes import UnknownLayout, id_axes, learned_weights
from recbole_debias.nightly.warm_start import WarmStart
from recbole_debias.outputs import check_replaceable, recognises
from recbole_debias.settings.admission import admitted
from recbole_debias.storage import locked
from recbole_debias.terminal import logging_to_file, logging_to_screen, recording_log
from recbole_debias.trainer.retraining import retrain
from recbole_debias.trainer.run_folder import RunFolder, is_run_file
from recbole_debias.trainer.updated_runs import MEASURED_RUN, is_update, measured_folder, whose_scores

logger = logging.getLogger(__name__)

_LEAST_KEPT = 0.5  # Of the earlier likes. With fewer, the data is another, or only the latest rows.
_MOST_TURNED = 0.5  # Of the earlier dislikes. If more are likes now, the data has lost what told them apart.
_ENOUGH_DISLIKES = 20  # With fewer, a few users who changed their minds would look the same.


def update(path: str | os.PathLike[str], dataset: Data, settings: Mapping[str, Any], overwrite: bool) -> dict[str, Any]:
    """Returns what the new `result.json` holds, with `output`, the new folder."""
    started = time.perf_counter()
    with logging_to_screen() as set_level:
        given = admitted(settings)
        earlier = EarlierRun(path)
        config = earlier.config_for(dataset, given)
        set_level(config.typed.state)
        folder = _new_folder(config, earlier, overwrite)
        with recording_log() as about_the_input:
            rows = prepare_rows(config).all_for_training()
        rows = replace(rows, method="all rows for training, as in every update")
        earlier.check_times(rows, config.dataset)
        changes = Changes.between(earlier.rows, rows)
        _require_earlier_likes(changes, earlier, config)
        _require_earlier_dislikes(changes, earlier, rows, config)
        with locked(folder.path):
            folder.begin(config, rows)
            with logging_to_file(folder.log_file, about_the_input):
                _log_changes(changes, earlier)
                earlier.measured.copy_without_refit(measured_folder(folder))
                history = _train(config, rows, earlier, changes, folder)
            seconds = {"epochs": [round(entry["seconds"], 4) for entry in history], "validations": []}
            seconds_in_all = round(time.perf_counter() - started, 4)
            about = earlier.about_next_update() | {"dataset": config.source.name, **changes.as_plain()}
            folder.finish(
                _scores_of(earlier, folder) | {"update": about, "seconds": seconds | {"total": seconds_in_all}}
            )
        return folder.result() | {"output": str(folder.path)}


def _new_folder(config: Config, earlier: EarlierRun, overwrite: bool) -> RunFolder:
    """Refused at once if writing there would lose something, or would change the earlier folder."""
    folder = RunFolder.of(config, overwrite, earlier.about_next_update())
    if folder.path.resolve().is_relative_to(earlier.folder.path.resolve()):
        raise InputError(f"{folder.path} is inside the earlier run, which is never changed. Choose another --output.")
    copy = RunFolder(folder.path / MEASURED_RUN)
    if not (recognises(is_run_file, folder.run_file) and is_update(folder)):  # Else an attempt left the copy.
        if recognises(is_run_file, copy.run_file):
            raise InputError(f"{copy.path} holds a run, which is never overwritten. Choose another --output.")
        check_replaceable(copy.outputs(), overwrite)
    return folder


def _require_earlier_likes(changes: Changes, earlier: EarlierRun, config: Config) -> None:
    learned = changes.kept_likes + changes.removed_likes
    if changes.kept_likes < _LEAST_KEPT * learned:
        raise InputError(
            f"{config.dataset} has only {changes.kept_likes:,} of the {learned:,} likes that {earlier.folder.path} "
            "learned. Give the whole history, not the new rows alone. For data that differs this much, train a new run."
        )


def _require_earlier_dislikes(changes: Changes, earlier: EarlierRun, rows: Rows, config: Config) -> None:
    """An export that has lost its ratings or its returns is read without an error, with every row as a like."""
    dislikes, turned = earlier.dislikes.nnz, changes.count_now_liked(earlier.dislikes, rows)
    if dislikes >= _ENOUGH_DISLIKES and turned > _MOST_TURNED * dislikes:
        raise InputError(
            f"{turned:,} of the {dislikes:,} pairs that were no likes for {earlier.folder.path} are likes in "
            f"{config.dataset}. Has it lost the ratings, the returns or the kinds of event? Export it as before, or "
            "train a new run."
        )


def _log_changes(changes: Changes, earlier: EarlierRun) -> None:
    logger.info("Compared with what %s has learned:", earlier.folder.path)
    for name, counts in changes.as_plain().items():
        logger.info("  %-5s %9s new, %s gone", name, f"{counts['added']:,}", f"{counts['removed']:,}")


def _train(
    config: Config, rows: Rows, earlier: EarlierRun, changes: Changes, folder: RunFolder
) -> list[dict[str, Any]]:
    """Leave the refit model in the folder, and return the history of its training."""
    if rows.fingerprint() == earlier.rows.fingerprint():
        logger.info("The rows are the same, so the model is kept as it is.")
        folder.save_model("refit", earlier.snapshot)
        return []

    def warm_start(model: Any) -> WarmStart | None:
        earlier.keep_form_of_links(model)
        try:
            axes = id_axes(learned_weights(model), config, rows)
            return WarmStart(model, axes, earlier.snapshot.tensors, changes, earlier.chosen.epochs)
        except UnknownLayout as cause:
            logger.warning("%s is trained from random weights, so its lists may change much: %s.", config.model, cause)
            return None

    logger.info("Updating %s (%s) in %s", config.model, config.device, folder.path)
    return retrain(config, rows, earlier.chosen, "refit", folder, warm_start).history


def _scores_of(earlier: EarlierRun, folder: RunFolder) -> dict[str, Any]:
    """The measured run's result, marked as another's."""
    result = {key: value for key, value in earlier.result.items() if key not in ("format_version", "identity")}
    conclusion = [whose_scores(folder), *result.get("conclusion", [])]  # Format 1 has none.
    return result | {"scores_of": "earlier run", "refit": True, "conclusion": conclusion}
