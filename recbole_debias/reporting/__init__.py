"""One self-contained page for a run, a comparison or a search, with its figures and tables as files too."""

from recbole_debias.reporting.page import Options, report, write_report
from recbole_debias.reporting.report_files import report_outputs

__all__ = ["Options", "report", "report_outputs", "write_report"]
