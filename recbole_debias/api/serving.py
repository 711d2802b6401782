"""Using a finished run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from recbole_debias.api.arguments import ModelName, Place, Use, given
from recbole_debias.guest import keeping_host_state

if TYPE_CHECKING:
    from recbole_debias.serving import Run
    from recbole_debias.serving.item_filter import Where
    from recbole_debias.serving.request import History, Ids
    from recbole_debias.serving.vectors import Vectors


def load(
    folder: Place,
    *,
    model: ModelName | None = None,
    dial: bool | None = None,
    accuracy_budget: float | None = None,
    **settings: Any,
) -> Run:
    """Open a finished run, to get lists, metrics or vectors from it. It needs nothing but its folder.

    Args:
        folder: The run folder.
        model: Your own class or `"FILE.py:Class"` again, if the run was trained with one that is not registered.
        dial: `False` ranks without the dial. `True` chooses one on validation for a run that has none.
        accuracy_budget: Another budget than the run's own. It needs no training.
        **settings: Settings that change how the run is scored, ranked or computed, such as `topk` or `threads`.
            `candidates` and `blocked` are ids, a table or a file. Each replaces the run's own, and `None` lifts it.

    Returns:
        The run.

    Example:
        >>> load("my-run").recommend(["u1"], top=3)["rank"].tolist()
        [1, 2, 3]
    """
    from recbole_debias import serving

    return serving.Run(folder, **settings | given(model=model, dial=dial, accuracy_budget=accuracy_budget))


@keeping_host_state()
def recommend(
    folder: Place,
    output: Place | None = None,
    users: Ids | None = None,
    top: int = 20,
    exclude: Iterable[str] | str | None = None,
    history: History | None = None,
    use: Use | None = None,
    *,
    where: Where | None = None,
    accuracy_budget: float | None = None,
    ray_address: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """Write each user's top items to a file, a block at a time. `Run.recommend` returns them instead.

    Args:
        folder: The run folder.
        output: A `.csv`, `.tsv` or `.parquet` file. By default the lists go to standard output as CSV.
        users: The ids of the users. By default they are those of `history`, or else all.
        top: The length of each list.
        exclude: What a list leaves out: some of `train`, `valid`, `test` and `disliked`, or `none`. By default all.
        history: More interactions: a file, a DataFrame, or a mapping from users to their items, oldest first.
        use: Which of the run's models ranks. By default it is the refit one, where there is one.
        where: Conditions on the columns of the item file that listed items meet, such as `{"genres": "Comedy"}`.
        accuracy_budget: Another budget than the run's own.
        ray_address: A Ray cluster whose CPUs rank the users. The lists are the same, and are written here.
        overwrite: Whether a file that does not hold earlier lists may be replaced.
        **settings: Anything that `load` takes, such as `candidates` or `blocked`.

    Example:
        >>> recommend("my-run", "lists.csv", top=10)
    """
    from recbole_debias import serving

    settings |= given(accuracy_budget=accuracy_budget)
    serving.recommend(
        folder,
        output,
        users=users,
        top=top,
        exclude=exclude,
        history=history,
        use=use,
        where=where,
        ray_address=ray_address,
        overwrite=overwrite,
        settings=settings,
    )


@keeping_host_state()
def evaluate(
    folder: Place,
    part: Literal["test", "valid"] = "test",
    *,
    metrics: Sequence[Any] | str | None = None,
    topk: Sequence[int] | int | None = None,
    accuracy_budget: float | None = None,
    output: Place | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, float]:
    """Score a run again. The refit model has seen every row, so it is never the one that is scored.

    Args:
        folder: The run folder.
        part: The held-out part to score.
        metrics: Other metrics than the run's own.
        topk: Other list lengths than the run's own.
        accuracy_budget: Another budget than the run's own.
        output: A file that also gets the metrics, as JSON.
        overwrite: Whether a file that does not hold earlier metrics may be replaced.
        **settings: Anything that `load` takes.

    Returns:
        Each metric at each length, under RecBole's lower-case keys. The run's `valid_metric` is always among them.

    Example:
        >>> sorted(evaluate("my-run", metrics="MRR", topk=20))
        ['mrr@20', 'recall@20']
    """
    from recbole_debias import serving

    settings |= given(metrics=metrics, topk=topk, accuracy_budget=accuracy_budget)
    return serving.evaluate(folder, part, output, overwrite, settings)


@keeping_host_state()
def export(
    folder: Place,
    output: Place,
    use: Use | None = None,
    *,
    accuracy_budget: float | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Vectors:
    """Write user and item vectors whose inner product is the ranking, for a vector index.

    Args:
        folder: The folder of a run of an embedding method.
        output: The folder that gets `users.parquet` and `items.parquet`.
        use: Which of the run's models to export. By default it is the refit one, where there is one.
        accuracy_budget: Another budget than the run's own.
        overwrite: Whether files that are not an earlier export may be replaced.
        **settings: Anything that `load` takes.

    Returns:
        The vectors that were written, as `user_ids`, `users`, `item_ids` and `items`.

    Example:
        >>> folder = run("Vanilla", "ratings.csv", epochs=1, embedding_size=8)["output"]
        >>> export(folder, "vectors").items.shape[1]
        8
    """
    from recbole_debias import serving

    run = serving.Run(folder, **settings | given(accuracy_budget=accuracy_budget))
    return run.export(output, use, overwrite=overwrite)


@keeping_host_state()
def similar(
    folder: Place,
    output: Place | None = None,
    items: Ids | None = None,
    top: int = 10,
    use: Use | None = None,
    *,
    where: Where | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """Write the items that are most like each of some items. `Run.similar` returns them instead.

    Args:
        folder: The run folder.
        output: A `.csv`, `.tsv` or `.parquet` file. By default the lists go to standard output as CSV.
        items: The ids of the items. By default they are all of which the model knows a like.
        top: The length of each list.
        use: Which of the run's models is asked. By default it is the refit one, where there is one.
        where: Conditions on the columns of the item file that listed items meet, such as `{"genres": "Comedy"}`.
        overwrite: Whether a file that does not hold earlier lists of similar items may be replaced.
        **settings: Anything that `load` takes, such as `candidates` or `blocked`.

    Example:
        >>> similar("my-run", "similar.csv", items=["i1", "i2"], blocked=["i7"])
    """
    from recbole_debias import serving

    serving.similar(folder, output, items=items, top=top, use=use, where=where, overwrite=overwrite, settings=settings)
