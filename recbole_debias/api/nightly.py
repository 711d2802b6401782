"""Keeping a run up to date."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from recbole_debias.api.arguments import ModelName, Place, given
from recbole_debias.guest import keeping_host_state

if TYPE_CHECKING:
    import pandas as pd


@keeping_host_state()
def update(
    folder: Place,
    dataset: Place | pd.DataFrame,
    output: Place | None = None,
    *,
    model: ModelName | None = None,
    ray_address: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train a run's model again on newer data, from its weights and with its choices. Nothing is measured again.

    The new folder stands alone, and can be updated in turn. The earlier one is never changed.

    Args:
        folder: A finished run, or an earlier update.
        dataset: The whole newer data, with the earlier rows: your own file or DataFrame, or the name of a data set.
        output: The new run folder. By default it is a new one under `saved/`.
        model: Your own class or `"FILE.py:Class"` again, if the run was trained with one that is not registered.
        ray_address: A Ray cluster that solves the item links of a large catalogue. All else stays on this machine.
        overwrite: Whether files in `output` that no run wrote may be replaced.
        **settings: Settings of the machine or of how the data is read, and `item_file`, `candidates` and `blocked`.

    Returns:
        What the new `result.json` holds, and `output`, the new folder. The scores are those of the run that was
        measured, and `update` counts the likes, users and items that came and went.

    Example:
        >>> import pandas as pd
        >>> ratings = pd.read_csv("ratings.csv")
        >>> _ = run("PopEASE", ratings[:-10], output="monday")
        >>> update("monday", ratings, "tuesday")["update"]["likes"]
        {'added': 10, 'removed': 0}
    """
    from recbole_debias import quick_start
    from recbole_debias.cluster.blocks import on_cluster
    from recbole_debias.nightly import updating

    settings |= given(model=model, output=output)
    with on_cluster(ray_address):
        return quick_start.Result(updating.update(folder, dataset, settings, overwrite))
