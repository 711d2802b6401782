"""One self-contained page for a run, a comparison or a search, with its figures and tables as files too."""

from recbole_debias.reporting.page import report, write_report

__all__ = ["report", "write_report"]
