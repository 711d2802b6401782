"""Writing the report of finished work."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recbole_debias.api.arguments import ModelName, Place
from recbole_debias.guest import keeping_host_state


@keeping_host_state()
def report(
    folder: Place | Sequence[Place],
    output: Place | None = None,
    *,
    baseline: str | None = None,
    columns: Sequence[str] | str | None = None,
    show_ids: bool = False,
    model: Sequence[ModelName] | ModelName | None = None,
    overwrite: bool = False,
    **parts: Any,
) -> Path:
    """Write one self-contained page for a run, a comparison or a search, with its figures and tables as files too.

    Args:
        folder: The folder of the run, the comparison or the search; or a list of run folders that share a split.
        output: The folder to write into, or the page's own path. By default it is `folder`; several runs need one.
        baseline: For several runs, the model or the row that the others are tested against. By default it is
            `Vanilla` if that is among them, and otherwise the first.
        columns: The metrics in `tables/results.tex`, such as `recall@20,ndcg@10,gini`.
        show_ids: Whether sample users appear under their own ids instead of made-up labels.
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
    from recbole_debias.settings.admission import admit_for_report, as_list
    from recbole_debias.terminal import logging_to_screen

    admit_for_report(model=model, **parts)
    folders = [folder] if isinstance(folder, str | os.PathLike) else folder
    options = reporting.Options(show_ids=show_ids, columns=[key.lower() for key in as_list(columns or [])])
    with logging_to_screen():
        return reporting.report(folders, output, baseline, options, overwrite)
