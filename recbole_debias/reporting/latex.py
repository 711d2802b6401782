"""Tables as LaTeX that needs only the booktabs package, and fits the page of a plain `article`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from recbole_debias.reporting.latex_text import escape

# In points, and for `\small` in a 10-point article. Widths of characters are those of Computer Modern, rounded up.
_PAGE_WIDTH, _GAP, _WIDEST_TEXT, _NARROWEST_TEXT = 345.0, 6.0, 150.0, 80.0
_MOST_LINES = 44
_BOLD, _SCRIPT = 1.16, 0.88  # How much wider these fonts are.
_WIDTHS = {
    **dict.fromkeys(" .,:;!'il", 3.1),
    **dict.fromkeys("()[]-fjrst", 3.7),
    **dict.fromkeys("0123456789acegoz*/", 4.7),
    **dict.fromkeys("bdhknpquvxy_", 5.2),
    **dict.fromkeys("ABCDEFGHIJKLNOPQRSTUVXYZ@=+<>±w", 7.3),
    **dict.fromkeys("mM%&#", 8.5),
}
_ANY_OTHER = 9.6


class Cell(NamedTuple):
    """A cell's text, and how it is set."""

    text: str
    spread: str = ""  # Follows a ± in a smaller font.
    is_bold: bool = False
    mark: str = ""  # A superscript, as LaTeX mathematics.
    indent: int = 0  # In digits, to line up decimal points.

    def width(self) -> float:
        width = _width("0" * self.indent + self.text) * (_BOLD if self.is_bold else 1)
        return width + (_width(f"±{self.spread}") * _SCRIPT if self.spread else 0) + (5 if self.mark else 0)

    def latex(self, room: float) -> str:
        """A word that is wider than its column may be broken anywhere."""
        words = [
            r"\allowbreak{}".join(map(escape, word)) if _width(word) > room else escape(word)
            for word in self.text.split(" ")
        ]
        code = " ".join(words)
        if self.is_bold:
            code = rf"\textbf{{{code}}}"
        if self.indent:
            code = rf"\phantom{{{'0' * self.indent}}}{code}"
        if self.spread:
            code += rf"{{\scriptsize$\pm${self.spread}}}"
        return f"{code}$^{{{self.mark}}}$" if self.mark else code


def _width(text: str) -> float:
    def of(character: str) -> float:
        if "U+" in escape(character):  # It is written as its code.
            return _width(f"[U+{ord(character):04X}]")
        return _WIDTHS.get(character, _ANY_OTHER)

    return sum(map(of, text))


class _Column(NamedTuple):
    cells: list[Cell]  # The heading first.
    width: float
    is_wrapped: bool


def _column(cells: list[Cell], room: float) -> _Column:
    width = max(cell.width() for cell in cells)
    return _Column(cells, min(width, room), width > room)


def fits_across(columns: Sequence[list[Cell]]) -> bool:
    """Whether these columns stand side by side with no text wrapped."""
    return sum(max(cell.width() for cell in cells) + _GAP for cells in columns) - _GAP <= _PAGE_WIDTH


def fitted(columns: Sequence[list[Cell]], note: str = "") -> str:
    """A table of these columns, each with its heading first. The first column names the rows.

    Long text wraps. Columns and rows that do not fit one page go on in a further `tabular`. `note` is LaTeX.
    """
    others = [_column(cells, _WIDEST_TEXT) for cells in columns[1:]]
    room = _PAGE_WIDTH - sum(column.width + _GAP for column in others)
    names = _column(columns[0], room if room >= _NARROWEST_TEXT else _WIDEST_TEXT)
    pieces = [[names]]
    for column in others:
        # The slack is for rounding, where the names take all the room that is left.
        if sum(one.width + _GAP for one in pieces[-1]) + column.width > _PAGE_WIDTH + 0.01:
            pieces.append([names])
        pieces[-1].append(column)
    parts = [_tabular(piece, rows) for piece in pieces for rows in _rows_by_page(piece)]
    if note:
        parts.append(rf"{{\footnotesize\raggedright\noindent {note}\par}}")
    return "\n\n\\medskip\n".join(parts) + "\n"


def _rows_by_page(columns: Sequence[_Column]) -> list[list[int]]:
    pages: list[list[int]] = [[]]
    used = 0
    for row in range(1, len(columns[0].cells)):
        lines = max(math.ceil(column.cells[row].width() / column.width) for column in columns if column.width)
        if lines > 1:
            lines += 1  # Wrapped lines are not full.
        if pages[-1] and used + lines > _MOST_LINES:
            pages.append([])
            used = 0
        pages[-1].append(row)
        used += lines
    return pages


def _tabular(columns: Sequence[_Column], rows: Sequence[int]) -> str:
    def line(row: int) -> str:
        cells = []
        for column in columns:
            code = column.cells[row].latex(column.width)
            cells.append(rf"\raggedright\hspace{{0pt}}{code}" if column.is_wrapped else code)
        # `\raggedright` gives `\\` another meaning for the rest of its cell.
        return " & ".join(cells) + (r" \tabularnewline" if columns[-1].is_wrapped else r" \\")

    layout = "".join(f"p{{{math.floor(column.width)}pt}}" if column.is_wrapped else "l" for column in columns)
    start = rf"{{\small\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}\noindent\begin{{tabular}}{{@{{}}{layout}@{{}}}}"
    return "\n".join(
        [start, r"\toprule", line(0), r"\midrule", *map(line, rows), r"\bottomrule", r"\end{tabular}\par}"]
    )


def to_latex(table: pd.DataFrame) -> str:
    """A table whose cells are plain text."""
    return fitted([[Cell(name), *map(Cell, cells)] for name, cells in table.items()])
