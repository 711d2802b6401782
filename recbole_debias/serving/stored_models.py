"""The models of a run folder, loaded when first needed and set to rank as the caller asks."""

from functools import cached_property
from typing import Any

import numpy as np

from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.calibration.stage import set_dial
from recbole_debias.data import Dataset
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.rows import Part, Rows
from recbole_debias.errors import InputError
from recbole_debias.guest import keeping_host_state
from recbole_debias.kernels.runtime import DEFAULT_THREADS, set_threads, threads
from recbole_debias.ranking.curve import Curves
from recbole_debias.serving.changes import Changes
from recbole_debias.serving.once import BuiltOnce
from recbole_debias.trainer.choosing import measure_curves
from recbole_debias.trainer.run_folder import RunFolder, Stage
from recbole_debias.trainer.trainer import build_model
from recbole_debias.trainer.updated_runs import is_update, measured_folder


class StoredModels:
    """`rows` are the folder's, with the caller's changes."""

    def __init__(self, folder: RunFolder, changes: Changes) -> None:
        self.folder, self.changes, self.config = folder, changes, changes.config
        stored = folder.rows()
        self.rows = changes.applied_to(stored)
        self._has_other_items = not np.array_equal(self.rows.is_allowed, stored.is_allowed)
        self._ready = BuiltOnce[tuple[Any, Rows]]()

    def scored_on(self, part: Part) -> Stage:
        """Where the measured model has learned the validation rows, an earlier one is scored on them."""
        return "validated" if part == Part.VALID and self.rows.tests_a_second_model else "measured"

    def held_out(self, part: Part) -> HeldOut:
        return HeldOut(self.config, Dataset(self.config, self.rows).only(part))

    def get(self, stage: Stage) -> tuple[Any, Rows]:
        """The model, and the rows that it was trained on."""
        return self._ready.get(stage, lambda: self._made_ready(stage))

    def _made_ready(self, stage: Stage) -> tuple[Any, Rows]:
        with keeping_host_state():  # Building a model seeds every generator.
            model, rows = self._load(stage)
            self._set_dial(model, rows)
        # Ranking keeps to the program's threads, unless the caller names a number or a quota is lower.
        set_threads(self.config.typed.threads or min(threads(), DEFAULT_THREADS))
        return model, rows

    def _load(self, stage: Stage) -> tuple[Any, Rows]:
        if stage == "refit":
            rows = self.rows.all_for_training()
        else:
            rows = self.rows.trained_on_for(Part.TEST if stage == "measured" else Part.VALID)
        model = build_model(self.config, Dataset(self.config, rows).only(Part.TRAIN))
        self.folder.load_model(stage, model)
        ranker = ranker_of(model, self.config, rows)
        for key in self.changes.rescoring & set(ranker.ranking_settings):
            if len(self.config[key]) > 1:
                raise InputError(f"Give '{key}' one value: candidates are chosen among in training only.")
            ranker.choices[key] = self.config[key][0]
        return model.eval(), rows

    def _set_dial(self, model: Any, rows: Rows) -> None:
        if not self.config.typed.dial:
            set_dial(model, self.config, rows, None)
        elif model.dial is None or self.changes.rescoring:
            set_dial(model, self.config, rows, self._curves_measured_now)
        else:
            bought = model.dial_curves.lists.within(self.config.typed.accuracy_budget).setting
            # The stored offsets leave out the items that were barred then, and price the others by the lists of then.
            if bought != model.dial.setting or self._has_other_items:
                set_dial(model, self.config, rows, model.dial_curves)

    @cached_property
    def _curves_measured_now(self) -> Curves:
        """For scores of which the run has no curve. They are measured as in training, on validation."""
        if is_update(self.folder):
            return StoredModels(measured_folder(self.folder), self.changes)._curves_measured_now
        model, _ = self._load(self.scored_on(Part.VALID))
        return measure_curves(model, self.held_out(Part.VALID))
