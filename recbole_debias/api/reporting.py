"""Writing the report of finished work."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_debias.api.arguments import ModelName, Place
from recbole_debias.guest import keeping_host_state

if TYPE_CHECKING:
    pass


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
