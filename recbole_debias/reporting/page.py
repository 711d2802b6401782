"""Putting the page together."""

import base64
import os
from pathlib import Path

import pandas as pd

from recbole_debias.outputs import check_replaceable, expanded
from recbole_debias.reporting import tables
from recbole_debias.reporting.findings import Findings, gather, kind_of
from recbole_debias.reporting.report_files import PAGE, report_outputs, write_parts
from recbole_debias.reporting.statistics import Difference, differences
from recbole_debias.reporting.verdict import verdict
from recbole_debias.storage import atomic


def report(
    folder: str | os.PathLike[str], output: str | os.PathLike[str] | None = None, *, overwrite: bool = False
) -> Path:
    """Write the report of a run, a comparison or a search: `report.html`, `figures/` and `tables/`.

    Args:
        folder: The folder of the run, the comparison or the search.
        output: The folder to write into, or the page's own path if it ends in `.html`. By default it is `folder`.
        overwrite: Also replace a file that an earlier report did not write, or that was edited since.

    Returns:
        The path of the page.
    """
    target = expanded(output or folder)
    page = target if target.suffix == ".html" else target / PAGE
    check_replaceable(report_outputs(kind_of(expanded(folder)), page.parent, page.name), overwrite)
    write_report(expanded(folder), page.parent, page.name)
    return page


def write_report(folder: Path, output: Path, page: str = PAGE) -> pd.DataFrame:
    """Write the report, and return the summary of the runs. The caller has checked `report_outputs`."""
    findings = gather(folder)
    summary, compared = findings.summary, differences(findings)
    if findings.kind != "run" and len(summary):
        with atomic(output / "summary.csv") as scratch:
            scratch.write_bytes(tables.as_csv(summary))
    shown, images = _tables(findings, compared), _images(findings)
    files = {f"figures/{name}.png": image for name, image in images.items()}
    for name, table in shown.items():
        files |= {f"tables/{name}.{form}": content for form, content in tables.all_forms(table).items()}
    write_parts(output, files, report_outputs(findings.kind, output, page))
    lines = verdict(findings, compared)
    html = _html(findings, lines, shown, images, has_tests=bool(compared))
    with atomic(output / page) as scratch:
        scratch.write_text(html, "utf-8")
    summary.attrs = {"output": str(output), "verdict": lines}
    return summary


def _tables(findings: Findings, compared: dict[str, Difference]) -> dict[str, pd.DataFrame]:
    if not findings.methods:
        return {}
    shown = {
        "split": tables.split_table(findings),
        "results": tables.result_table(findings, compared),
        **tables.reference_table(findings),
        **tables.group_tables(findings),
    }
    if findings.kind == "search":
        shown["trials"] = tables.trial_table(findings)
    return shown


def _images(findings: Findings) -> dict[str, bytes]:
    from recbole_debias.reporting import figures  # Matplotlib is slow to import.

    if not findings.methods:
        return {}
    drawings = {"long-tail": figures.long_tail} | {figure.name: figure.draw for figure in figures.FIGURES}
    images = {name: figures.png(draw, findings) for name, draw in drawings.items()}
    return {name: image for name, image in images.items() if image}


def _html(
    findings: Findings, lines: list[str], shown: dict[str, pd.DataFrame], images: dict[str, bytes], has_tests: bool
) -> str:
    import jinja2

    from recbole_debias.reporting.figures import FIGURES

    summary = findings.summary
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
        findings=findings,
        verdict=lines,
        tables=shown,
        images={name: base64.b64encode(image).decode() for name, image in images.items()},
        figures=FIGURES,
        has_tests=has_tests,
        users=tables.sample_users(findings) if findings.methods else [],
        failures=summary.dropna(subset="error").to_dict("records") if "error" in summary else [],
    )
