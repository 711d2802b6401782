"""The size and the style of figures. They are narrow, to be read on a phone and in one column of a paper."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A name with dollar signs stays text.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
_WIDTH, _LEGEND_LINE = 4.6, 0.17  # Inches.
_LEGEND_CHARACTERS, _MARKER_CHARACTERS = 66, 8  # What fits on a line, and what an entry's marker takes of it.


def saved(draw: Callable[[], Figure | None], **options: Any) -> bytes | None:
    """The file of the figure that `draw` makes in our style. `options` are those of `savefig`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = draw()
        if figure is None:
            return None
        file = io.BytesIO()
        figure.savefig(file, **options)
    return file.getvalue()


def canvas(panels: int = 1, columns: int = 1, height: float = 2.8) -> tuple[Figure, list[Any]]:
    """A figure and its panels, each `height` inches high."""
    lines = math.ceil(panels / columns)
    figure = Figure((_WIDTH, height * lines), layout="constrained")
    return figure, [figure.add_subplot(lines, columns, n + 1) for n in range(panels)]


def with_legend(figure: Figure) -> Figure:
    """Put the first panel's legend below the figure, which grows to hold it."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if not labels:
        return figure
    columns = max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + _MARKER_CHARACTERS))
    labels = [textwrap.fill(label, _LEGEND_CHARACTERS - _MARKER_CHARACTERS) for label in labels]
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + lines * _LEGEND_LINE)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    return figure


def plain_log(axis: Any) -> None:
    """Label a logarithmic axis with plain numbers."""
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter("")
