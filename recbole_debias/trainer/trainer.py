"""RecBole's `Trainer` with our hooks. Its `fit` still runs the epochs and stops early."""

import functools
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from recbole.trainer import Trainer as RecBoleTrainer
from recbole.utils import init_seed
from torch import Tensor

import recbole_debias
from recbole_debias.adapter import stock_models
from recbole_debias.adapter.stock_training import no_stray_folders, start_epoch, stock_trainer
from recbole_debias.calibration.stage import set_dial
from recbole_debias.config import Config
from recbole_debias.config.combinations import refuse_ignored, warn_of_idle_parts
from recbole_debias.config.late_changes import BuiltWith, refuse_late_changes
from recbole_debias.data import Dataset
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.loaders import train_loader
from recbole_debias.data.rows import Part, Rows
from recbole_debias.errors import InputError
from recbole_debias.evaluator.metrics import list_held_out, report, scored
from recbole_debias.kernels.memory import reusing_memory
from recbole_debias.kernels.runtime import set_threads, with_bfloat16_products
from recbole_debias.model.base import Model
from recbole_debias.model.embedding import EmbeddingModel
from recbole_debias.model.ranker import Choices
from recbole_debias.ranking.curve import Curves
from recbole_debias.storage import read_tensors
from recbole_debias.terminal import progress, shows_bars
from recbole_debias.trainer.averaging import OptimizerAverage
from recbole_debias.trainer.checkpoint import load_checkpoint, save_checkpoint
from recbole_debias.trainer.choosing import choose_after_training, score_epoch
from recbole_debias.trainer.optimizer import RowAdam
from recbole_debias.trainer.run_folder import RunFolder, Stage
from recbole_debias.trainer.snapshot import Snapshot

logger = logging.getLogger(__name__)

_LOWEST_RATE = 1e-4  # Where `plateau_step` stops cutting.


class Diverged(InputError):
    pass


class Chosen(NamedTuple):
    """What validation decided, for a model that is trained again on more rows."""

    epochs: int
    choices: Choices
    curves: Curves | None


class Trainer(RecBoleTrainer):
    """The best epoch is always the one that is tested, whether or not anything is saved."""

    eval_step: int
    weight_decay: float
    _for_test: "Trainer | None" = None
    average: RowAdam | OptimizerAverage | None = None  # Stock models rank by their latest weights, as in RecBole.

    def __init__(self, config: Config, model: Any) -> None:
        refuse_ignored(config)
        warn_of_idle_parts(config)
        set_threads(config["threads"])
        with no_stray_folders():
            super().__init__(config, model)
        self.logger, self.built_with = logger, BuiltWith(config, "trainer")
        self.eval_step = min(self.eval_step, self.epochs)
        self.folder: RunFolder | None = None
        self.stage: Stage = "measured"
        self.inherited: Chosen | None = None
        self.best: Snapshot | None = None
        self.best_epoch = -1
        self.history: list[dict[str, Any]] = []  # For each epoch: its loss terms, validation score and seconds.

    def _build_optimizer(self, **kwargs: Any) -> Any:
        model, config = self.model, self.config
        if not isinstance(model, Model):
            return super()._build_optimizer(**kwargs)
        if config.settings["weight_decay"] is None:
            self.weight_decay = model.weight_decay(config["decay_per_row"])
        rate, betas, decay = self.learning_rate, config["betas"] or (0.9, 0.999), self.weight_decay
        if self.learner in ("adam", "sparse_adam") or not list(model.parameters()):
            table = model.backbone.table if isinstance(model, EmbeddingModel) else None
            self.average = RowAdam(model.parameters(), table, rate, betas, decay)
            return self.average
        if self.learner in ("dense_adam", "amsgrad"):
            is_ams = self.learner == "amsgrad"
            optimizer = torch.optim.Adam(
                model.parameters(), rate, betas, weight_decay=decay, amsgrad=is_ams, fused=True
            )
        else:
            optimizer = super()._build_optimizer(**kwargs)
        if self.learner == "adamw":
            optimizer.param_groups[0]["betas"] = tuple(betas)
        self.average = OptimizerAverage(optimizer)
        return optimizer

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
        """Leaves the model at its best epoch. With `saved`, keeps it and a checkpoint in the run folder."""
        refuse_late_changes(self.config, train_data.dataset, train_data, self.model, self)
        rows = train_data.dataset.rows
        if valid_data and rows.is_by_time:
            self.stage = "validated"
        self.model.dial = self._for_test = None
        if saved and self.folder is None:
            self.folder = RunFolder.of(self.config)
            self.folder.begin(self.config, rows)
        if self.folder:
            self.saved_model_file = str(self.folder.weights(self.stage))
        if self.folder and self.folder.checkpoint(self.stage).exists():
            load_checkpoint(self.folder.checkpoint(self.stage), self)
            logger.info("Resuming after epoch %d.", self.start_epoch - 1)
        self.verbose = verbose
        try:
            if self.start_epoch < self.epochs and self.cur_step <= self.stopping_step:
                # RecBole's `saved` only decides whether it calls `_save_checkpoint`, which keeps the best epoch.
                super().fit(train_data, valid_data, False, True, show_progress and shows_bars(), callback_fn)
                self._end_epoch()
        except Diverged as error:
            raise InputError(f"{error} Lower learning_rate, or set clip_grad_norm. {self._keep_best()}") from None
        return self._conclude(rows, valid_data)

    def _keep_best(self) -> str:
        if not (self.best and self.folder):
            return ""
        self.folder.save_model(self.stage, self.best)
        return f"The weights of the best epoch, {self.best_epoch}, are kept in {self.folder.path}."

    def _conclude(self, rows: Rows, valid_data: HeldOut | None) -> tuple[float, dict[str, float] | None]:
        assert self.best is not None
        self.best.put_into(self.model)
        self.model.eval()
        curves = (
            choose_after_training(self.model, valid_data) if valid_data else self.inherited and self.inherited.curves
        )
        if isinstance(self.model, Model):
            self.model.finish_training()
        set_dial(self.model, self.config, rows, curves)
        self.best = None  # First: on large data two copies at once would be the peak of memory.
        self.best = Snapshot.of(self.model)
        if valid_data:
            self.valid_scored = scored(list_held_out(self.model, valid_data), valid_data)
            self.best_valid_result = self.valid_scored.metrics
            self.best_valid_score = self.best_valid_result[self.valid_metric]
            self.wandblogger.log_eval_metrics(self.best_valid_result, head="eval")
        if self.folder:
            self.folder.save_model(self.stage, self.best)
        return self.best_valid_score, self.best_valid_result

    @property
    def chosen(self) -> Chosen:
        return Chosen(self.best_epoch + 1, getattr(self.model, "choices", {}), self.model.dial_curves)

    def _train_epoch(self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False) -> Any:
        if len(self.history) > self.start_epoch:
            self._end_epoch()
        started = time.perf_counter()
        seed = int(np.random.SeedSequence([self.config["seed"], epoch_idx]).generate_state(1)[0])
        init_seed(seed, self.config["reproducibility"])
        if isinstance(self.model, Model):
            losses = self._own_epoch(train_data, epoch_idx, show_progress)
        else:
            start_epoch(self.model, train_data, seed)
            extra = {"loss_func": loss_func} if loss_func else {}
            total = super()._train_epoch(train_data, epoch_idx, show_progress=show_progress, **extra)
            losses = {"loss": float(np.sum(total or 0)) / len(train_data)}
        self.history.append({"epoch": epoch_idx, "losses": losses, "seconds": time.perf_counter() - started})
        return sum(losses.values())

    @contextmanager
    def _by_rows(self) -> Iterator[None]:
        """Outside it, the model gives any optimiser the dense gradients that it expects; so does clipping."""
        if not isinstance(self.optimizer, RowAdam) or self.optimizer.table is None or self.clip_grad_norm:
            yield
            return
        self.model.backbone.lookup = self.optimizer.lookup
        try:
            yield
        finally:
            self.model.backbone.lookup = None

    def _step(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        functools.reduce(torch.add, terms.values()).backward()
        if self.clip_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {name: value.detach() for name, value in terms.items()}

    def _own_epoch(self, batches: Any, epoch: int, show_progress: bool) -> dict[str, float]:
        model, optimizer = self.model, self.optimizer
        model.train()
        model.epoch = epoch
        batches.margin_scale = model.curriculum
        if self.average:
            self.average.average_over(self.config["average_epochs"] or 0, len(batches))
        optimizer.zero_grad()
        loss_terms = with_bfloat16_products(model.loss_terms) if self.config["use_bfloat16"] else model.loss_terms
        with self._by_rows():
            steps = [
                self._step(loss_terms(one)) for one in progress(batches, f"Epoch {epoch}", len(batches), show_progress)
            ]
        terms = steps[0]
        by_step = torch.stack([value for step in steps for value in step.values()]).view(-1, len(terms))
        by_step = by_step.cpu()  # Checked once an epoch: on a GPU each look costs a wait.
        if len(broken := (~by_step.isfinite()).nonzero()):
            step, term = broken[0].tolist()
            raise Diverged(f"The loss term '{list(terms)[term]}' became NaN or infinite in epoch {epoch}, step {step}.")
        if not all((weights.ravel() @ weights.ravel()).isfinite() for weights in model.state_dict().values()):
            raise Diverged(f"The weights became NaN or infinite in epoch {epoch}.")
        return dict(zip(terms, by_step.mean(0).tolist(), strict=True))

    def _check_nan(self, loss: Tensor) -> None:
        if not loss.isfinite():
            raise Diverged(f"The loss became NaN or infinite in epoch {len(self.history)}.")

    def _end_epoch(self) -> None:
        """Runs once RecBole has judged the epoch, so that the checkpoint holds its verdict."""
        entry, plateau = self.history[-1], self.config["plateau_step"]
        self.start_epoch = len(self.history)
        if plateau and "valid" in entry and self.cur_step and self.cur_step % plateau == 0:
            for group in self.optimizer.param_groups:
                group["lr"] = max(group["lr"] / 10, min(group["lr"], _LOWEST_RATE))
        if self.folder:
            save_checkpoint(self.folder.checkpoint(self.stage), self)
        line = f"epoch {entry['epoch']:3d}  {entry['seconds']:6.2f} s  "
        line += f"loss {sum(entry['losses'].values()):.{self.config['loss_decimal_place']}f}"
        if "valid" in entry:
            line += f"  valid {self.valid_metric} {entry['valid']:.4f}" + " *" * (self.best_epoch == entry["epoch"])
        logger.log(logging.INFO if self.verbose else logging.DEBUG, line)

    def _ranking_weights(self) -> AbstractContextManager[None]:
        self.model.eval()
        return self.average.averaged() if self.average else nullcontext()

    def _valid_epoch(self, valid_data: HeldOut, show_progress: bool = False) -> tuple[float, dict[str, float]]:
        """Only the early-stopping metric; the others are computed for the best epoch alone."""
        started = time.perf_counter()
        with self._ranking_weights():
            score = score_epoch(self.model, valid_data)
        self.history[-1] |= {"valid": score, "valid_seconds": time.perf_counter() - started}
        return score, {self.valid_metric: score}

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **kwargs: Any) -> None:
        self.best = None  # First: on large data two copies at once would be the peak of memory.
        with self._ranking_weights():
            self.best, self.best_epoch = Snapshot.of(self.model), epoch

    def resume_checkpoint(self, resume_file: str | Path) -> None:
        """Takes a run folder, or the `saved_model_file` of an earlier trainer."""
        from recbole_debias.adapter.saved_runs import resume  # It imports this package.

        resume(self, resume_file)

    def evaluate(
        self,
        eval_data: HeldOut,
        load_best_model: bool = True,
        model_file: str | None = None,
        show_progress: bool = False,
    ) -> dict[str, float]:
        if load_best_model and (best := Snapshot(*read_tensors(Path(model_file))) if model_file else self.best):
            best.put_into(self.model)
        model = self.model
        if self.stage == "validated" and eval_data.phase == "test":
            self._for_test = self._for_test or retrain(
                self.config, eval_data.training, self.chosen, "measured", self.folder
            )
            model = self._for_test.model
        result = report(list_held_out(model, eval_data), eval_data)
        self.wandblogger.log_eval_metrics(result, head="eval")
        return result


def build_model(config: Config, train: Dataset) -> Any:
    set_threads(config["threads"])
    init_seed(config["seed"], config["reproducibility"])
    model = config.model_class(config, train) if config.is_own_model else stock_models.build(config, train)
    return model.to(config["device"])


def trainer_class(model_type: Any, model: str) -> type[Trainer]:
    """Ours, over the special trainer that some stock models need."""
    recbole_debias.register()
    stock = stock_trainer(model_type, model)
    return Trainer if issubclass(Trainer, stock) else type(stock.__name__, (Trainer, stock), {})


def build_trainer(config: Config, train: Dataset) -> Trainer:
    if stock_models.is_stock(config.model_class):
        stock_models.refuse_untrainable(config, train)
    return trainer_class(config["MODEL_TYPE"], config["model"])(config, build_model(config, train))


def retrain(config: Config, rows: Rows, chosen: Chosen, stage: Stage, folder: RunFolder | None) -> Trainer:
    """Train a new model on the training part of `rows`, for as long and with the choices that validation found best."""
    train = Dataset(config, rows).only(Part.TRAIN)
    trainer = build_trainer(config, train)
    trainer.folder, trainer.stage, trainer.epochs, trainer.inherited = folder, stage, chosen.epochs, chosen
    if isinstance(trainer.model, Model):
        trainer.model.choices = chosen.choices
    trainer.fit(train_loader(config, train), saved=bool(folder), show_progress=config["show_progress"])
    return trainer
