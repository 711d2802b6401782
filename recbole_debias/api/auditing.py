"""Working with the lists of another recommender."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from recbole_debias.api.arguments import Files, Place, given
from recbole_debias.guest import keeping_host_state

if TYPE_CHECKING:
    import pandas as pd

    from recbole_debias.auditing.arguments import Source
    from recbole_debias.data.reading.lists import ListColumns


@keeping_host_state()
def audit(
    lists: Source | Sequence[Source] | Mapping[str, Source],
    dataset: Source,
    future: Source | None = None,
    output: Place | None = None,
    *,
    top: int | None = None,
    list_columns: ListColumns = None,
    show_ids: bool = False,
    config_file_list: Files = None,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Measure the lists of any recommender: how concentrated they are, who is served worst, and what is never shown.

    Args:
        lists: A file or DataFrame with a user, an item, and a rank or a score in each row. Several stand side by side,
            and a mapping gives them names.
        dataset: The interactions that the lists were made from, as `run` takes them. They are not split.
        future: Later interactions. With them, accuracy is measured beside the simple references.
        output: The folder that gets `report.html`, `audit.json` and `never-shown.csv`. By default nothing is written.
        top: How many items of each list the page is about. By default it is 20, or fewer if the lists are shorter.
        list_columns: The columns of the lists where their names are unusual, as `{"user": "who", "score": "p"}`. The
            roles are `user`, `item`, `rank`, `score` and `distance`. For a file with no header, all names in order.
        show_ids: Whether the page's sample users go by their ids, and not by made-up labels.
        config_file_list: YAML files of settings.
        overwrite: Whether files in `output` that no audit wrote may be replaced.
        **settings: Those for reading data, and `metrics`, `topk`, `head_share` and `references`.

    Returns:
        What `audit.json` holds, and `output`. Its `metrics` are those of the first lists; `lists` has all, by name.

    Example:
        >>> lists = load("my-run").recommend(top=50)
        >>> audit(lists, "ratings.csv", output="my-audit")["metrics"]["coverage@20"] > 0.5
        True
    """
    from recbole_debias.auditing.audit import audit as run_audit

    return run_audit(
        lists,
        dataset,
        future,
        output,
        top=top,
        list_columns=list_columns,
        show_ids=show_ids,
        config_file_list=config_file_list,
        overwrite=overwrite,
        settings=settings,
    )


@keeping_host_state()
def rerank(
    lists: Source,
    dataset: Source,
    future: Source | None = None,
    output: Place | None = None,
    *,
    top: int = 20,
    accuracy_budget: float | None = None,
    top_share: float | None = None,
    candidates: Place | Iterable[object] | None = None,
    blocked: Place | Iterable[object] | None = None,
    exclude: Literal["none", "all"] = "none",
    list_columns: ListColumns = None,
    config_file_list: Files = None,
    overwrite: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Put another system's candidates through the dial. It needs a `future`, a `top_share`, or both.

    Args:
        lists: Each user's candidates, as `audit` takes them, with scores of any scale or with ranks alone. Give about
            ten times as many as `top`.
        dataset: The interactions that the lists were made from. All counts come from these.
        future: Later interactions. The dial is chosen on half of their users, and tested on the other half.
        output: A `.csv`, `.tsv` or `.parquet` file that also gets the lists.
        top: The length of the new lists.
        accuracy_budget: With a `future`, the share of the best accuracy that may be spent on spreading the lists.
        top_share: In place of a budget, the share of all slots that the most listed 1% of the items may take. If the
            candidates cannot reach it, an `InputError` says how low they can go.
        candidates: A table with an item column, or a list of ids. Only these items are shown.
        blocked: Likewise, the items that are never shown.
        exclude: `"all"` leaves out what a user has liked or disliked. By default the other system decides that.
        list_columns: As for `audit`.
        config_file_list: YAML files of settings.
        overwrite: Whether a file that does not hold earlier lists may be replaced.
        **settings: Those for reading data, and `valid_metric` and `seed`.

    Returns:
        The lists, with the columns of `recommend`. Its `attrs` hold the figures `before` and `after`, those of the
        `held_out` users, the dial's `setting`, and the `conclusion`.

    Example:
        >>> lists = rerank(load("my-run").recommend(top=50), "ratings.csv", top=5, top_share=0.03)
        >>> lists.attrs["after"]["topshare@5"] <= 0.03
        True
    """
    from recbole_debias.auditing.rerank import rerank as run_rerank

    return run_rerank(
        lists,
        dataset,
        future,
        output,
        top=top,
        top_share=top_share,
        exclude=exclude,
        list_columns=list_columns,
        config_file_list=config_file_list,
        overwrite=overwrite,
        settings=settings | given(accuracy_budget=accuracy_budget, candidates=candidates, blocked=blocked),
    )
