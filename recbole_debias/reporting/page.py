"""Putting the page together."""

import base64
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from recbole_debias.errors import InputError
from recbole_debias.outputs import check_replaceable, expanded
from recbole_debias.reporting import tables
from recbole_debias.reporting.findings import Findings, gather, kind_of
from recbole_debias.reporting.paper_table import chosen_keys, paper_table
from recbole_debias.reporting.rendering import TEMPLATES, write_page
from recbole_debias.reporting.report_files import PAGE, STUDIES, report_outputs, write_parts
from recbole_debias.reporting.samples import sample_users
from recbole_debias.reporting.several_runs import gather_runs
from recbole_debias.reporting.showcase import Showcase, showcase_of
from recbole_debias.reporting.statistics import Difference, differences
from recbole_debias.reporting.verdict import verdict
from recbole_debias.storage import atomic

logger = logging.getLogger(__name__)

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """What a report holds."""

    in_full: bool = True  # With the slider and the PDF figures, which are slow.
    show_ids: bool = False
    columns: Sequence[str] = ()  # Those of `results.tex`, in lower case.


def report(
    folders: Sequence[Place], output: Place | None, baseline: str | None, options: Options, overwrite: bool
) -> Path:
    """Write the report of a run, a comparison, a search or several runs, and return the path of its page."""
    paths = [expanded(folder) for folder in folders]
    if not paths:
        raise InputError("Name the folder of a run, a comparison or a search.")
    if len(paths) > 1 and not output:
        raise InputError("A report of several runs needs a folder of its own. Name one with --output.")
    if len(paths) == 1 and baseline is not None:
        raise InputError("'baseline' is for several run folders. A comparison keeps the baseline that it was given.")
    target = expanded(output or paths[0])
    page = target if target.suffix == ".html" else target / PAGE
    kind = "runs" if len(paths) > 1 else kind_of(paths[0])
    check_replaceable(report_outputs(kind, page.parent, page.name), overwrite)
    findings = gather_runs(paths, baseline, options.columns) if len(paths) > 1 else gather(paths[0], options.columns)
    for notice in findings.notices:
        logger.warning(notice)
    _write(findings, page, options)
    return page


def write_report(folder: Path, output: Path) -> pd.DataFrame:
    """End a study with its report, and return the summary of its runs. The caller has checked `report_outputs`."""
    # A resumed study must not leave the PDF figures of an earlier `report` behind, out of date.
    has_pdfs = any(output.glob("figures/*.pdf"))
    return _write(gather(folder), output / PAGE, Options(in_full=has_pdfs))


def _write(findings: Findings, page: Path, options: Options) -> pd.DataFrame:
    output, summary = page.parent, findings.summary
    keys = chosen_keys(findings) if findings.methods else []
    if findings.kind in STUDIES and len(summary):
        with atomic(output / "summary.csv") as scratch:
            scratch.write_bytes(tables.as_csv(summary))
    compared = differences(findings)
    showcase = showcase_of(findings, with_slider=options.in_full) if findings.methods else None
    shown = _tables(findings, compared, showcase) if showcase else {}
    files = _figure_files(findings, options.in_full) if showcase else {}
    for name, table in shown.items():
        files |= {f"tables/{name}.{form}": content for form, content in tables.all_forms(table).items()}
    if showcase:
        files["tables/results.tex"] = paper_table(findings, keys).encode()
    write_parts(output, files, report_outputs(findings.kind, output, page.name))
    lines = verdict(findings, compared)
    write_page(
        page,
        TEMPLATES / "report.html",
        "report",
        findings=findings,
        showcase=showcase,
        verdict=lines,
        tables=shown,
        results=tables.beside_references(findings, shown) if shown else None,
        figures=_shown_figures(files),
        users=sample_users(findings.tested_rows, findings.best.lists, options.show_ids) if showcase else [],
        has_tests=bool(compared),
        in_full=options.in_full,
        failures=summary.dropna(subset="error").to_dict("records") if "error" in summary else [],
    )
    summary.attrs = {"output": str(output), "verdict": lines}
    return summary


def _tables(findings: Findings, compared: dict[str, Difference], showcase: Showcase) -> dict[str, pd.DataFrame]:
    shown = {
        "split": tables.split_table(findings),
        "results": tables.result_table(findings, compared),
        **tables.reference_table(findings),
        **tables.group_tables(findings),
    }
    if showcase.table is not None:
        shown["dial"] = showcase.table
    if findings.kind == "search":
        shown["trials"] = tables.trial_table(findings)
    return shown


def _figure_files(findings: Findings, with_pdfs: bool) -> dict[str, bytes]:
    from recbole_debias.reporting import figures  # Matplotlib is slow to import.

    forms = {"png": figures.png, "pdf": figures.pdf} if with_pdfs else {"png": figures.png}
    return {
        f"figures/{figure.name}.{form}": content
        for figure in figures.FIGURES
        for form, save in forms.items()
        if (content := save(figure.draw, findings))
    }


def _shown_figures(files: dict[str, bytes]) -> list[dict[str, str]]:
    from recbole_debias.reporting.figures import FIGURES

    return [
        {"heading": figure.heading, "caption": figure.caption, "base64": base64.b64encode(image).decode()}
        for figure in FIGURES
        if (image := files.get(f"figures/{figure.name}.png"))
    ]
