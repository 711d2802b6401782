"""Training one model, and splitting data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recbole_debias.api.arguments import Files, ModelName, Place, given

if TYPE_CHECKING:
    import pandas as pd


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
    ray_address: str | None = None,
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
        ray_address: A Ray cluster that solves the item links of a large catalogue. All else stays on this machine.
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
    from recbole_debias.cluster.blocks import on_cluster

    settings |= given(
        output=output, backbone=backbone, epochs=epochs, seed=seed, dial=dial, accuracy_budget=accuracy_budget
    )
    with on_cluster(ray_address):
        return quick_start.run(model, dataset, config_file_list, config_dict, saved, overwrite=overwrite, **settings)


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


def register() -> None:
    """Make our models, trainer and metrics known to RecBole's own functions. It is safe to call this again."""
    from recbole_debias.adapter import registration

    registration.register()
