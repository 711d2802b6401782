"""Putting the page together."""

import base64
import os
from pathlib import Path

import pandas as pd

from recbole_debias.outputs import check_replaceable, expanded
from recbole_debias.reporting import tables
from recbole_debias.reporting.findings import gather, kind_of
from recbole_debias.reporting.report_files import PAGE, report_outputs, write_parts
from recbole_debias.reporting.statistics import differences
from recbole_debias.reporting.verdict import verdict
from recbole_debias.storage import atomic


def report(
    folder: str | os.PathLike[str], output: str | os.PathLike[str] | None = None, *, overwrite: bool = False
) -> Path:
    """Write `report.html`, `figures/` and `tables/` into `output`, or else `folder`. Returns the page's path.

    A file that an earlier report did not write, or that was edited since, is replaced only with `overwrite`.
    """
    target = expanded(output or folder)
    page = target if target.suffix == ".html" else target / PAGE
    check_replaceable(report_outputs(kind_of(expanded(folder)), page.parent, page.name), overwrite)
    write_report(expanded(folder), page.parent, page.name)
    return page


def write_report(folder: Path, output: Path, page: str = PAGE) -> pd.DataFrame:
    """The caller has checked `report_outputs`."""
    import jinja2

    from recbole_debias.reporting import figures

    findings = gather(folder)
    if findings.kind != "run" and len(findings.summary):
        with atomic(output / "summary.csv") as scratch:
            scratch.write_bytes(tables.as_csv(findings.summary))
    found, shown, images = differences(findings), {}, {}
    files: dict[str, bytes] = {}
    if findings.methods:
        shown = {
            "split": tables.split_table(findings),
            "results": tables.result_table(findings, found),
            **tables.reference_table(findings),
            **tables.group_tables(findings),
        }
        if findings.kind == "search":
            shown["trials"] = tables.trial_table(findings)
        for name, draw in [("long-tail", figures.long_tail), *(figure[:2] for figure in figures.FIGURES)]:
            if image := figures.png(draw, findings):
                images[name] = base64.b64encode(image).decode()
                files[f"figures/{name}.png"] = image
    for name, table in shown.items():
        files |= {f"tables/{name}.{form}": content for form, content in tables.all_forms(table).items()}
    write_parts(output, files, report_outputs(findings.kind, output, page))
    summary, lines = findings.summary, verdict(findings, found)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    html = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
        findings=findings,
        verdict=lines,
        tables=shown,
        images=images,
        figures=figures.FIGURES,
        has_tests=bool(found),
        users=tables.sample_users(findings) if findings.methods else [],
        failures=summary.dropna(subset="error").to_dict("records") if "error" in summary else [],
    )
    with atomic(output / page) as scratch:
        scratch.write_text(html, "utf-8")
    summary.attrs = {"output": str(output), "verdict": lines}
    return summary
