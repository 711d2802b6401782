"""The documented verbs. Each has a command of the same name.

Every verb that trains takes any setting of docs/settings.md as a keyword. A keyword that is left at `None` keeps the
value from the settings files or the defaults. Bad data or settings raise `InputError`. Nothing heavy is imported before
a call.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from recbole_debias.guest import keeping_host_state

if TYPE_CHECKING:
    import pandas as pd

    from recbole_debias.serving import Run
    from recbole_debias.serving.request import History, Ids
    from recbole_debias.serving.vectors import Vectors

Place: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = Sequence[Place] | Place | None
ModelName: TypeAlias = str | type
Use: TypeAlias = Literal["refit", "measured"]


def _given(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def run(
    model: ModelName | None = None,
    dataset: Place | pd.DataFrame | None = None,
    config_file_list: Files = None,
    config_dict: Mapping[str, Any] | None = None,
    saved: bool = True,
    *,
    output: Place | None = None,
    backbone: ModelName | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    dial: bool | None = None,
    accuracy_budget: float | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train a model, make every choice on validation, and test it once beside simple references.

    Args:
        model: A name such as `"DTDN"` (the default) or `"BPR"`, your own class, or `"FILE.py:Class"`.
        dataset: Your own file or DataFrame, or the name of a data set. The default is `"ml-100k"`.
        config_file_list: YAML files of settings, or the names of shipped ones. Later files win.
        config_dict: Settings that win over the files. Keywords win over these.
        saved: Whether to keep a run folder.
        output: The run folder. By default it is a new one under `saved/`.
        backbone: `"MF"`, `"LightGCN"` or your own, for an embedding method.
        epochs: The most epochs to train for.
        seed: Seeds the weights, the sampling and the split.
        dial: Whether to rank through the dial. It is on by default for DTDN and PopEASE.
        accuracy_budget: The share of accuracy that the dial may spend on spreading the lists.
        overwrite: Whether files in `output` that no run wrote may be replaced.
        **settings: Any other setting.

    Returns:
        What `result.json` holds, such as `test_result`, `references` and `conclusion`, and `output`, the run folder.

    Example:
        >>> result = run("PopEASE", "ratings.csv", output="my-run", accuracy_budget=0.1)
        >>> result["test_result"]["recall@20"] > result["references"]["bestsellers"]["recall@20"]
        True
    """
    from recbole_debias import quick_start

    settings |= _given(
        output=output, backbone=backbone, epochs=epochs, seed=seed, dial=dial, accuracy_budget=accuracy_budget
    )
    return quick_start.run(model, dataset, config_file_list, config_dict, saved, overwrite=overwrite, **settings)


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

    Returns:
        The run.

    Example:
        >>> load("my-run").recommend(["u1"], top=3)["rank"].tolist()
        [1, 2, 3]
    """
    from recbole_debias import serving

    return serving.load(folder, **settings | _given(model=model, dial=dial, accuracy_budget=accuracy_budget))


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
    accuracy_budget: float | None = None,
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
        accuracy_budget: Another budget than the run's own.
        overwrite: Whether a file that does not hold earlier lists may be replaced.
        **settings: Anything that `load` takes.

    Example:
        >>> recommend("my-run", "lists.csv", top=10)
    """
    from recbole_debias import serving

    settings |= _given(accuracy_budget=accuracy_budget)
    serving.recommend(folder, output, users, top, exclude, history, use, overwrite=overwrite, **settings)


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

    settings |= _given(metrics=metrics, topk=topk, accuracy_budget=accuracy_budget)
    return serving.evaluate(folder, part, output=output, overwrite=overwrite, **settings)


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

    return serving.export(
        folder, output, use, overwrite=overwrite, **settings | _given(accuracy_budget=accuracy_budget)
    )


def split(
    dataset: Place | pd.DataFrame | None,
    output: Place,
    config_file_list: Files = None,
    config_dict: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, dict[str, Any]]:
    """Write a split of the likes as RecBole atomic files, for other tools. By default it is the intervened split.

    Args:
        dataset: Your own file or DataFrame, or the name of a data set.
        output: The folder that gets `NAME.train.inter`, `NAME.valid.inter` and `NAME.test.inter`, named after it.
        config_file_list: YAML files of settings.
        config_dict: Settings that win over the files.
        overwrite: Whether files that exist may be replaced.
        **settings: Any other setting, such as `eval_args`.

    Returns:
        For each part, its number of `rows` and the `entropy` of its item frequencies.

    Example:
        >>> list(split("ratings.csv", "parts"))
        ['train', 'valid', 'test']
    """
    from recbole_debias import serving

    return serving.split(dataset, output, config_file_list, config_dict, overwrite=overwrite, **settings)


@keeping_host_state()
def compare(
    models: Sequence[ModelName] | str | None = None,
    dataset: Place | pd.DataFrame | None = None,
    backbones: Sequence[ModelName] | str | None = None,
    seeds: Sequence[int] | str | None = None,
    baseline: str | None = None,
    experiment: Place | None = None,
    ray_address: str | None = None,
    config_file_list: Files = None,
    *,
    output: Place | None = None,
    dial: bool | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Train several models on one split, test their differences, and write a report.

    Args:
        models: The models, each as `run` takes it.
        dataset: Your own file or DataFrame, or the name of a data set.
        backbones: The backbones to run each embedding method on. By default all get the same one.
        seeds: The seeds to train each model with. The split stays the same.
        baseline: What the others are tested against. By default it is `Vanilla`, or else the first model.
        experiment: A YAML file of runs, or the name of a shipped one.
        ray_address: A Ray cluster to join. By default a private one is started on this machine.
        config_file_list: YAML files of settings.
        output: The folder that gets `summary.csv`, `report.html` and the runs.
        dial: Whether all models rank through the dial, which is the default, or none does.
        overwrite: Whether files in `output` that are not an earlier output of the same kind may be replaced.
        **settings: Any other setting. It goes to the models that have it.

    Returns:
        `summary.csv`, with a row for each run. Its `attrs` hold the `output` folder and the report's `verdict`.

    Example:
        >>> compare(["Vanilla", "PopNeg"], "ratings.csv", epochs=1)["status"].tolist()
        ['finished', 'finished']
    """
    from recbole_debias import experiment as studies

    settings |= _given(output=output, dial=dial)
    plan = (models, dataset, backbones, seeds, baseline, experiment)
    return studies.compare(*plan, ray_address, config_file_list, overwrite=overwrite, **settings)


@keeping_host_state()
def tune(
    model: ModelName | None = None,
    dataset: Place | pd.DataFrame | None = None,
    space: Mapping[str, Any] | Place | None = None,
    search: Literal["optuna", "random", "grid"] = "optuna",
    trials: int | None = None,
    asha: bool = True,
    ray_address: str | None = None,
    config_file_list: Files = None,
    *,
    output: Place | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Search a model's settings on validation, then train the winner again and test it once.

    Args:
        model: The model, as `run` takes it.
        dataset: Your own file or DataFrame, or the name of a data set.
        space: The values to try for each setting, or a file of them. By default it is the model's shipped space.
        search: How the trials are picked.
        trials: The number of trials, 16 by default. A grid runs all its points.
        asha: Whether weak trials are stopped early.
        ray_address: A Ray cluster to join. By default a private one is started on this machine.
        config_file_list: YAML files of settings.
        output: The folder that gets `summary.csv`, `report.html`, `best.yaml` and the winner's run, `best`.
        overwrite: Whether files in `output` that are not an earlier output of the same kind may be replaced.
        **settings: Any other setting. It is held fixed.

    Returns:
        `summary.csv`, with a row for each trial. Its `attrs` hold the `output` folder and the report's `verdict`.

    Example:
        >>> len(tune("Vanilla", "ratings.csv", {"learning_rate": [0.01, 0.03]}, "grid", epochs=1))
        2
    """
    from recbole_debias import experiment as studies

    plan = (model, dataset, space, search, trials, asha)
    return studies.tune(*plan, ray_address, config_file_list, overwrite=overwrite, **settings | _given(output=output))


@keeping_host_state()
def report(
    folder: Place,
    output: Place | None = None,
    *,
    model: Sequence[ModelName] | ModelName | None = None,
    overwrite: bool = False,
    **parts: Any,
) -> Path:
    """Write one self-contained page for a run, a comparison or a search, with its figures and tables as files too.

    Args:
        folder: The folder of the run, the comparison or the search.
        output: The folder to write into, or the page's own path. By default it is `folder`.
        model: Your own classes again, if the runs were trained with any that are not registered.
        overwrite: Whether files that an earlier report did not write, or that were edited since, may be replaced.
        **parts: Likewise your own `backbone` or `metrics`.

    Returns:
        The path of the page.

    Example:
        >>> report("my-run").name
        'report.html'
    """
    from recbole_debias import reporting
    from recbole_debias.settings.admission import admit_for_report

    admit_for_report(model=model, **parts)
    return reporting.report(folder, output, overwrite=overwrite)


def trainable(
    model: ModelName | None = None,
    dataset: Place | pd.DataFrame | None = None,
    config_file_list: Files = None,
    **settings: Any,
) -> Any:
    """Make a function for a `ray.tune.Tuner` of your own. The data is prepared once, and no test row is sent along.

    Args:
        model: The model, as `run` takes it.
        dataset: Your own file or DataFrame, or the name of a data set.
        config_file_list: YAML files of settings.
        **settings: Any other setting. A trial's config wins over these.

    Returns:
        A trainable that reports `valid_score`, the best so far, after each validation.
    """
    from recbole_debias import experiment as studies

    return studies.trainable(model, dataset, config_file_list, **settings)


def ray_session(
    address: str | None = None, cpus: int | None = None, gpu: int | None = None
) -> AbstractContextManager[None]:
    """Have Ray running within a `with` block. A Ray that is running already is used as it is.

    Args:
        address: A cluster to join. By default a private Ray is started, which uses loopback addresses only.
        cpus: The cores of the private Ray. By default it gets all that this process may use.
        gpu: The number of the one GPU that its jobs may use. By default they share all.

    Returns:
        The context manager. It ends the Ray that it started.
    """
    from recbole_debias import experiment as studies

    return studies.ray_session(address, cpus, gpu)


def register() -> None:
    """Make our models, trainer and metrics known to RecBole's own functions. It is safe to call this again."""
    from recbole_debias.adapter import registration

    registration.register()
