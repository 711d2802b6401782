"""Comparing models and searching their settings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal

from recbole_debias.api.arguments import Files, ModelName, Place, given
from recbole_debias.guest import keeping_host_state

if TYPE_CHECKING:
    import pandas as pd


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
    trials: int | None = None,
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
        trials: Search each model's settings with so many trials on validation, of which its defaults are the first.
            Its winner then runs over the seeds. By default nothing is searched.
        output: The folder that gets `summary.csv`, `report.html` and the runs, and `trials.csv` after a search.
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

    settings |= given(output=output, dial=dial)
    plan = (models, dataset, backbones, seeds, baseline, experiment)
    return studies.compare(*plan, ray_address, config_file_list, trials=trials, overwrite=overwrite, **settings)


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
    return studies.tune(*plan, ray_address, config_file_list, overwrite=overwrite, **settings | given(output=output))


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
