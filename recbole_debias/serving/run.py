"""A finished run, opened from its folder alone."""

import logging
import os
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from recbole_debias.config.config import ModelName
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.rows import PARTS, Rows
from recbole_debias.errors import InputError, nearest
from recbole_debias.evaluator.lists import Lists
from recbole_debias.evaluator.metrics import list_held_out, report
from recbole_debias.outputs import check_replaceable, expanded
from recbole_debias.serving.changes import Changes
from recbole_debias.serving.item_filter import ItemFilter, ItemList, Limits, Where
from recbole_debias.serving.known import AS_TESTED, Known, parse_exclude
from recbole_debias.serving.once import BuiltOnce
from recbole_debias.serving.recommending import Recommender
from recbole_debias.serving.request import History, Ids, check_top, make_request
from recbole_debias.serving.similar import SimilarItems
from recbole_debias.serving.stored_models import StoredModels
from recbole_debias.serving.tables import Columns, as_arrow, as_frame
from recbole_debias.serving.vectors import Vectors, cost_of_leaving_out_the_prior, vectors_of, write_vectors
from recbole_debias.serving.writing import is_vectors_file
from recbole_debias.terminal import headline
from recbole_debias.trainer.run_folder import RunFolder, Stage
from recbole_debias.trainer.updated_runs import is_update, measured_folder, whose_scores

logger = logging.getLogger(__name__)

Folder = str | os.PathLike[str]

_NOT_REFIT = (
    "This run was not refit: it serves the measured model, which has not learned from the held-out rows. "
    "Train with --refit for lists that use every row."
)
_AS_TESTED = "Using the measured model: these lists keep the test items, and the refit one has seen them."


class Run:
    """A finished run, to recommend from, to score again or to export. It needs nothing but its folder.

    Several threads may use one run at once, and so may processes that were forked after it was opened. The first
    request of each kind builds what later ones share.

    Args:
        folder: The run folder.
        model: The class of an outside model, or `FILE.py:Class` or `module:Class`. Opening a run never runs code that
            the folder names, so such a model is repeated here unless it is installed or registered.
        **settings: Changes to how the run is scored, ranked or computed, such as `topk` or `accuracy_budget`. What it
            learned is fixed. `candidates` and `blocked` replace the run's own. An outside backbone is repeated as
            `backbone`, and an outside metric in `metrics`.

    Attributes:
        config: The run's settings, with the changes.
        rows: Its interactions and their split.
        has_refit: Whether it has a model that was trained again on all rows.
    """

    def __init__(self, folder: Folder, *, model: ModelName = None, **settings: Any) -> None:
        self.folder = RunFolder(folder)
        changes = Changes.of(self.folder, settings | {"model": model})
        self.changes, self.config = changes.given, changes.config
        self.has_refit = self.folder.record()["refit"]
        self._is_update = is_update(self.folder)
        self._models = StoredModels(self.folder, changes)
        self.rows = self._models.rows
        self._known = Known(self.rows)
        self._filter = ItemFilter(self._known, self.config.typed)
        self._recommenders, self._similar_items = BuiltOnce[Recommender](), BuiltOnce[SimilarItems]()
        self._other_runs, self._sentences, self._said = BuiltOnce[Run](), BuiltOnce[str](), BuiltOnce[None]()

    def __getstate__(self) -> dict[str, Any]:
        """Scorers cannot be pickled, so a copy that is sent to another process makes its own."""
        return vars(self) | {"_recommenders": BuiltOnce(), "_similar_items": BuiltOnce()}

    def __repr__(self) -> str:
        about = headline(self.result) if self.folder.result_file.exists() else f"{self.config.model}, unfinished"
        return f"<Run of {about}; folder={str(self.folder.path)!r}>"

    @property
    def result(self) -> dict[str, Any]:
        """What `result.json` holds. Its scores are the measured model's."""
        return self.folder.result()

    @property
    def measured(self) -> Run:
        """The run that the scores are of: this one or, for a folder that `update` wrote, the one that it began from."""
        if not self._is_update:
            return self
        return self._other_runs.get("measured", self._open_measured)

    def _open_measured(self) -> Run:
        logger.warning("%s", whose_scores(self.folder))
        return Run(measured_folder(self.folder).path, **self.changes)

    def _on_cpu(self) -> Run:
        if self.config.device.type == "cpu":
            return self
        changes: dict[str, Any] = self.changes | {"use_gpu": False}
        return self._other_runs.get("cpu", lambda: Run(self.folder.path, **changes))

    def _say_once(self, sentence: str) -> None:
        self._said.get(sentence, lambda: logger.warning("%s", sentence))

    def _chosen(self, use: str | None) -> tuple[Run, Stage]:
        """The model that `use` asks for, and the run that holds it."""
        if use not in (None, "measured", "refit"):
            raise InputError(f"Bad value {use!r} for 'use'. {nearest(use, ['measured', 'refit'])}")
        if use == "refit" and not self.has_refit:
            raise InputError(f"{self.folder.path} has no refit model; train with --refit to get one.")
        return (self, "refit") if self.has_refit and use != "measured" else (self.measured, "measured")

    def _serving(self, use: str | None) -> tuple[Run, Stage]:
        """As `_chosen`, for lists or vectors that will be served."""
        if use is None and not self.has_refit:
            self._say_once(_NOT_REFIT)
        return self._chosen(use)

    def model(self, use: str | None = None) -> tuple[Any, Rows]:
        """A trained model of the run, loaded on first use.

        Args:
            use: `measured`, the model that the scores are of, or `refit`, the one that was trained again on all rows.
                By default, the refit one where there is one.

        Returns:
            The torch module, and the rows that it was trained on.
        """
        run, stage = self._chosen(use)
        return run._models.get(stage)

    def held_out(self, part: str = "test") -> HeldOut:
        """The users and the target items of a held-out part, `test` or `valid`, in the run's own numbering."""
        if part not in ("valid", "test"):
            raise InputError(f"Bad value {part!r} for 'part'. {nearest(part, ['valid', 'test'])}")
        return self.measured._models.held_out(PARTS[part])

    def lists(self, part: str = "test") -> Lists:
        """The measured model's lists for a held-out part, `test` or `valid`, in the run's own numbering."""
        return self._lists(self.held_out(part))

    def evaluate(self, part: str = "test") -> dict[str, float]:
        """Score the measured model again. The refit one has seen every row, so it cannot be scored.

        Args:
            part: `test` or `valid`.

        Returns:
            Each metric at each list length, under RecBole's lower-case keys, such as `recall@20`.
        """
        held_out = self.held_out(part)
        return report(self._lists(held_out), held_out)

    def _lists(self, held_out: HeldOut) -> Lists:
        models = self.measured._models
        model, _ = models.get(models.scored_on(PARTS[held_out.phase]))
        return list_held_out(model, held_out)

    def recommend(
        self,
        users: Ids | None = None,
        top: int = 20,
        exclude: Iterable[str] | str | None = None,
        history: History | None = None,
        use: str | None = None,
        *,
        candidates: ItemList | None = None,
        blocked: ItemList | None = None,
        where: Where | None = None,
        ray_address: str | None = None,
    ) -> pd.DataFrame:
        """Each user's top items. The best are picked among those that the limits leave, so lists stay full.

        Args:
            users: User ids, as in the data. By default those of `history`, or else all.
            top: Items for each user.
            exclude: What a list leaves out: `all`, everything known of the user and the default; `none`; or some of
                `train`, `valid`, `test` and `disliked`.
            history: More interactions, such as those of new users: a mapping from users to their items, oldest first,
                or a table or a file like the training data.
            use: `refit` or `measured`; see `model`.
            candidates: The only items to list: their ids, or a table or a file with an item column. The limits that
                the run was opened with hold as well.
            blocked: Items never to list, likewise.
            where: Conditions on the columns of the item file, such as `{"genres": "Comedy"}`. An item must meet all of
                them, and a list of values allows any one.
            ray_address: A Ray cluster whose CPUs rank the users. The model is sent there at each call.

        Returns:
            A row for each user and rank, with `user_id`, `rank`, `item_id`, `score` and `source`. The source is
            `model`, `history`, or `fallback` for a user with no likes, who gets what is popular now. Titles and the
            parts of the score follow where the run has them.
        """
        limits = Limits(candidates, blocked, where)
        return as_frame(self._recommended(users, top, exclude, history, use, limits, ray_address))

    def stream(
        self,
        users: Ids | None = None,
        top: int = 20,
        exclude: Iterable[str] | str | None = None,
        history: History | None = None,
        use: str | None = None,
        *,
        candidates: ItemList | None = None,
        blocked: ItemList | None = None,
        where: Where | None = None,
        ray_address: str | None = None,
    ) -> Iterator[pa.Table]:
        """The lists of `recommend`, which explains the arguments, for more users than fit in memory at once.

        Returns:
            Arrow tables of a bounded size, each with the whole lists of some users.
        """
        limits = Limits(candidates, blocked, where)
        return map(as_arrow, self._recommended(users, top, exclude, history, use, limits, ray_address))

    def _recommended(
        self,
        users: Ids | None,
        top: int,
        exclude: Iterable[str] | str | None,
        history: History | None,
        use: str | None,
        limits: Limits,
        ray_address: str | None,
    ) -> Iterator[Columns]:
        check_top(top)
        excluded = parse_exclude(exclude)
        if excluded == AS_TESTED and use is None and self.has_refit:
            self._say_once(_AS_TESTED)
            use = "measured"
        run, stage = self._serving(use)
        if ray_address:
            run = run._on_cpu()
        model, rows = run._models.get(stage)
        recommender = run._recommenders.get(stage, lambda: Recommender(model, run.config, rows, run._known))
        request = make_request(users, history, run.config, run._known)
        return recommender.lists(request, top, excluded, run._filter.barred(recommender.listable, limits), ray_address)

    def similar(
        self,
        items: Ids | None = None,
        top: int = 10,
        use: str | None = None,
        *,
        candidates: ItemList | None = None,
        blocked: ItemList | None = None,
        where: Where | None = None,
    ) -> pd.DataFrame:
        """The items that are most like each of some items. One that is blocked may be asked for, but is not listed.

        Args:
            items: Item ids, as in the data. By default all of which the model knows a like.
            top: Similar items for each.
            use: `refit` or `measured`; see `model`.
            candidates: As in `recommend`.
            blocked: As in `recommend`.
            where: As in `recommend`.

        Returns:
            A row for each item and rank, with `item_id`, `rank`, `similar_item_id` and `score`.

        Raises:
            InputError: If the model knows none of the items, or gives every user the same scores.
        """
        return as_frame(self._similar(items, top, use, Limits(candidates, blocked, where)))

    def stream_similar(
        self,
        items: Ids | None = None,
        top: int = 10,
        use: str | None = None,
        *,
        candidates: ItemList | None = None,
        blocked: ItemList | None = None,
        where: Where | None = None,
    ) -> Iterator[pa.Table]:
        """The lists of `similar`, which explains the arguments, as Arrow tables of a bounded size."""
        return map(as_arrow, self._similar(items, top, use, Limits(candidates, blocked, where)))

    def _similar(self, items: Ids | None, top: int, use: str | None, limits: Limits) -> Iterator[Columns]:
        check_top(top)
        run, stage = self._serving(use)
        model, rows = run._models.get(stage)
        similar = run._similar_items.get(stage, lambda: SimilarItems(model, run.config, rows, run._known))
        return similar.lists(items, top, run._filter.barred(similar.listable, limits))

    def vectors(self, use: str | None = None) -> Vectors:
        """User and item vectors whose inner product is the ranking, for a vector index.

        Where the item prior is in use, they give the best ranking without it, and a warning says what that costs.

        Args:
            use: `refit` or `measured`; see `model`.

        Returns:
            `user_ids` and `users`, for every user who has a training row, and `item_ids` and `items`.

        Raises:
            InputError: If the model does not rank by an inner product.
        """
        run, stage = self._serving(use)
        model, rows = run._models.get(stage)
        vectors = vectors_of(model, run.config, rows)
        if model.without_prior() is not None:
            logger.warning("%s", self._sentences.get("prior", self._cost_of_leaving_out_the_prior))
        return vectors

    def _cost_of_leaving_out_the_prior(self) -> str:
        return cost_of_leaving_out_the_prior(self.model("measured")[0], self.held_out())

    def export(self, output: Folder, use: str | None = None, *, overwrite: bool = False) -> Vectors:
        """Write the `vectors` as `users.parquet` and `items.parquet`, each with an id and a `vector`.

        Args:
            output: The folder that gets the two files.
            use: `refit` or `measured`; see `model`.
            overwrite: Also replace files of those names that are not an earlier export.

        Returns:
            The vectors that were written.
        """
        paths = [expanded(output) / f"{side}.parquet" for side in ("users", "items")]
        check_replaceable(dict.fromkeys(paths, is_vectors_file), overwrite)
        vectors = self.vectors(use)
        write_vectors(vectors, self._chosen(use)[0].rows, paths)
        return vectors
