"""What both of our trainers share. RecBole's `fit` still runs the epochs and stops early; these are its hooks."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from recbole.utils import init_seed

from recbole_debias.adapter.epoch_loop import EpochLoop
from recbole_debias.adapter.stock_ranker import ranker_of
from recbole_debias.calibration.stage import set_dial
from recbole_debias.config import Config
from recbole_debias.config.combinations import refuse_ignored, warn_of_idle_parts
from recbole_debias.config.late_changes import BuiltWith, refuse_late_changes
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.evaluator.metrics import list_held_out, report, scored
from recbole_debias.kernels.memory import reusing_memory
from recbole_debias.kernels.runtime import set_threads
from recbole_debias.storage import read_tensors
from recbole_debias.terminal import shows_bars
from recbole_debias.trainer.checkpoint import CheckpointPace, load_checkpoint, save_checkpoint
from recbole_debias.trainer.choosing import Chosen, choose_after_training, score_epoch
from recbole_debias.trainer.run_folder import RunFolder, Stage
from recbole_debias.trainer.snapshot import Snapshot
from recbole_debias.trainer.tensorboard_log import TensorBoardLog

logger = logging.getLogger(__name__)


class Diverged(InputError):
    """The loss or the weights became NaN or infinite."""


class EarlierWeights(Protocol):
    """Those of a model that a new one carries on from."""

    skipped_epochs: int  # They stand in for so many first epochs. Schedules go on from there.

    def before_training(self, model: Any) -> None: ...

    def after_training(self, model: Any) -> None: ...


class BaseTrainer(EpochLoop):
    """Early stopping, checkpoints and testing. A subclass says how one epoch is run.

    The best epoch is always the one that is tested, whether or not anything is saved.

    Attributes:
        folder: The run folder, if anything is saved.
        stage: Which of the run's models this one is.
        inherited: What validation chose for an earlier model, if this one is trained again without validation.
        earlier: The weights that the model started from, if they were not random.
        best: The model as it was at `best_epoch`.
        history: For each epoch, its loss terms, validation score and seconds.
    """

    def __init__(self, config: Config, model: Any) -> None:
        refuse_ignored(config)
        warn_of_idle_parts(config)
        set_threads(config.typed.threads)
        super().__init__(config, model)
        self.config: Config = config
        self.logger = logger
        self.built_with = BuiltWith(config, "trainer")
        self.folder: RunFolder | None = None
        self.stage: Stage = "measured"
        self.inherited: Chosen | None = None
        self.earlier: EarlierWeights | None = None
        self.best: Snapshot | None = None
        self.best_epoch = -1
        self.history: list[dict[str, Any]] = []
        self._model_for_test: Any = None
        self._checkpoint_pace = CheckpointPace()
        self._curves_log: TensorBoardLog | None = None

    def _run_epoch(self, train_data: Any, epoch: int, seed: int, loss_func: Any, show: bool) -> dict[str, float]:
        """Train for one epoch, and return the mean of each loss term. `show` asks for a progress bar."""
        raise NotImplementedError

    def _adjust_rate(self) -> None:
        """Called after each validation, once `cur_step` counts the validations since the best one."""

    def _ranking_weights(self) -> AbstractContextManager[None]:
        """Within it, the model has the weights that it ranks by. By default those are its latest, as in RecBole."""
        return nullcontext()

    @reusing_memory()
    def fit(
        self,
        train_data: Any,
        valid_data: HeldOut | None = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], None] | None = None,
    ) -> tuple[float, dict[str, float] | None]:
        """Train until validation stops improving, and leave the model at its best epoch.

        Args:
            train_data: The training loader from `data_preparation`.
            valid_data: The validation part. Without it, all epochs are run and the last one is kept.
            verbose: Log a line for each epoch.
            saved: Keep the model in the run folder, and a checkpoint from which training resumes.
            show_progress: Show a progress bar on a terminal.
            callback_fn: Called with the epoch and its score after each validation.

        Returns:
            The best validation score, and all validation metrics of that epoch.
        """
        refuse_late_changes(self.config, train_data.dataset, train_data, self.model, self)
        rows = train_data.dataset.rows
        if valid_data and rows.tests_a_second_model:
            self.stage = "validated"
        self.model.dial = self._model_for_test = None
        self.verbose = verbose
        if saved and self.folder is None:
            self.folder = RunFolder.of(self.config)
            self.folder.begin(self.config, rows)
        if self.folder:
            self.saved_model_file = str(self.folder.weights(self.stage))
            if self.folder.checkpoint(self.stage).exists():
                load_checkpoint(self.folder.checkpoint(self.stage), self)
                logger.info("Resuming after epoch %d.", self.start_epoch - 1)
            if self.config.typed.tensorboard:
                log_folder = self.folder.path / "tensorboard" / self.stage
                self._curves_log = TensorBoardLog(log_folder, self.start_epoch, self.valid_metric)
        try:
            if self._has_epochs_left:
                self._run_epochs(train_data, valid_data, show_progress and shows_bars(), callback_fn)
                self._end_epoch(is_last=True)
        except Diverged as error:
            raise InputError(f"{error} Lower learning_rate, or set clip_grad_norm. {self._keep_best()}") from None
        finally:
            if self._curves_log:
                self._curves_log.close()
        self._conclude(rows, valid_data)
        return self.best_valid_score, self.best_valid_result

    def _keep_best(self) -> str:
        """Save the best epoch of a training that broke down, and say where it is."""
        if not (self.best and self.folder):
            return ""
        self.folder.save_model(self.stage, self.best)
        return f"The weights of the best epoch, {self.best_epoch}, are kept in {self.folder.path}."

    def _conclude(self, rows: Rows, valid_data: HeldOut | None) -> None:
        """Go back to the best epoch, make the last choices on validation, and save the model."""
        assert self.best is not None
        self.best.put_into(self.model)
        if self.earlier:
            self.earlier.after_training(self.model)
        self.model.eval()
        if valid_data:
            curves = choose_after_training(self.model, valid_data)
        else:
            curves = self.inherited.curves if self.inherited else None
        ranker = ranker_of(self.model, self.config, rows)
        ranker.finish_training()
        set_dial(self.model, self.config, rows, curves)
        self.chosen = Chosen(self.best_epoch + 1, ranker.choices, curves)
        best = self._remember_as_best()
        if valid_data:
            lists = list_held_out(self.model, valid_data, self.config.typed.valid_users)
            self.valid_scored = scored(lists, valid_data)
            self.best_valid_result = self.valid_scored.metrics
            self.best_valid_score = self.best_valid_result[self.valid_metric]
            self.wandblogger.log_eval_metrics(self.best_valid_result, head="eval")
        if self.folder:
            self.folder.save_model(self.stage, best)

    def _remember_as_best(self) -> Snapshot:
        self.best = None  # First: on large data two copies at once would be the peak of memory.
        self.best = Snapshot.of(self.model)
        return self.best

    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False) -> Any:
        if len(self.history) > self.start_epoch:
            self._end_epoch()
        started, settings = time.perf_counter(), self.config.typed
        # Each epoch has its own seed, so a resumed run draws what an unbroken one would.
        seed = int(np.random.SeedSequence([settings.seed, epoch_idx]).generate_state(1)[0])
        init_seed(seed, settings.reproducibility)
        in_schedule = epoch_idx + (self.earlier.skipped_epochs if self.earlier else 0)
        losses = self._run_epoch(train_data, in_schedule, seed, loss_func, show_progress)
        self.history.append({"epoch": epoch_idx, "losses": losses, "seconds": time.perf_counter() - started})
        return sum(losses.values())

    def _end_epoch(self, is_last: bool = False) -> None:
        """Runs once RecBole has judged the epoch, so that the checkpoint holds its verdict."""
        entry = self.history[-1]
        self.start_epoch = len(self.history)
        if "valid" in entry:
            self._adjust_rate()
        if self.folder and (is_last or self._checkpoint_pace.is_due()):
            path = self.folder.checkpoint(self.stage)
            with self._checkpoint_pace.writing(path):
                save_checkpoint(path, self)
        if self._curves_log:
            self._curves_log.add_epoch(entry)
        loss, decimals = sum(entry["losses"].values()), self.config.typed.loss_decimal_place
        line = f"epoch {entry['epoch']:3d}  {entry['seconds']:6.2f} s  loss {loss:.{decimals}f}"
        if "valid" in entry:
            mark = " *" if self.best_epoch == entry["epoch"] else ""
            line += f"  valid {self.valid_metric} {entry['valid']:.4f}{mark}"
        logger.log(logging.INFO if self.verbose else logging.DEBUG, line)

    def _valid_epoch(self, valid_data: HeldOut, show_progress: bool = False) -> tuple[float, dict[str, float]]:
        """Only the early-stopping metric; the others are computed for the best epoch alone."""
        started = time.perf_counter()
        self.model.eval()
        with self._ranking_weights():
            score = score_epoch(self.model, valid_data)
        self.history[-1] |= {"valid": score, "valid_seconds": time.perf_counter() - started}
        return score, {self.valid_metric: score}

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **kwargs: Any) -> None:
        """RecBole calls it for each new best epoch. That epoch is kept in memory, and no pickle is written."""
        self.model.eval()
        with self._ranking_weights():
            self._remember_as_best()
        self.best_epoch = epoch

    def resume_checkpoint(self, resume_file: str | Path) -> None:
        """Make the next `fit` continue an earlier run.

        Args:
            resume_file: A run folder, or the `saved_model_file` of an earlier trainer.
        """
        from recbole_debias.adapter.saved_runs import resume  # It imports this package.

        resume(self, resume_file)

    def evaluate(
        self,
        eval_data: HeldOut,
        load_best_model: bool = True,
        model_file: str | None = None,
        show_progress: bool = False,
    ) -> dict[str, float]:
        """Score the model's lists on a held-out part.

        Split by time, or where validation was cut from a training file, the test part is scored by a model that is
        first trained again on the training and the validation rows.

        Args:
            eval_data: The validation or the test part from `data_preparation`.
            load_best_model: Go back to the best epoch first, or to the weights in `model_file`.
            model_file: The `saved_model_file` of a trainer.
            show_progress: RecBole's argument; it has no effect here.

        Returns:
            Each metric under a lower-case key such as `recall@20`.
        """
        if load_best_model:
            best = Snapshot(*read_tensors(Path(model_file))) if model_file else self.best
            if best:
                best.put_into(self.model)
        is_after_validation = self.stage == "validated" and eval_data.phase == "test"
        model = self._retrained_for(eval_data) if is_after_validation else self.model
        result = report(list_held_out(model, eval_data), eval_data)
        self.wandblogger.log_eval_metrics(result, head="eval")
        return result

    def _retrained_for(self, test: HeldOut) -> Any:
        from recbole_debias.trainer.retraining import retrain  # It builds a subclass of this one.

        if self._model_for_test is None:
            self._model_for_test = retrain(self.config, test.training, self.chosen, "measured", self.folder).model
        return self._model_for_test
