"""Putting the page together."""

import base64
import os
from pathlib import Path

import pandas as pd

from recbole_debias.reporting import tables
from recbole_debias.reporting.findings import gather
from recbole_debias.reporting.statistics import differences
from recbole_debias.reporting.verdict import verdict
from recbole_debias.storage import atomic


def report(folder: str | os.PathLike[str], output: str | os.PathLike[str] | None = None) -> Path:
    """Write `report.html`, `figures/` and `tables/` into `output`, or else `folder`. Returns the page's path."""
    target = Path(output or folder).expanduser()
    page = target if target.suffix == ".html" else target / "report.html"
    write_report(Path(folder).expanduser(), page.parent, page.name)
    return page


def write_report(folder: Path, output: Path, page: str = "report.html") -> pd.DataFrame:
    import jinja2

    from recbole_debias.reporting import figures

    findings = gather(folder)
    if findings.kind != "run":
        tables.write_csv(output / "summary.csv", findings.summary)
    found, shown, images = differences(findings), {}, {}
    if findings.methods:
        shown = {
            "split": tables.split_table(findings),
            "results": tables.result_table(findings, found),
            **tables.group_tables(findings),
        }
        if findings.kind == "search":
            shown["trials"] = tables.trial_table(findings)
        for name, draw in [("long-tail", figures.long_tail), *(figure[:2] for figure in figures.FIGURES)]:
            if image := figures.png(draw, findings):
                images[name] = base64.b64encode(image).decode()
                with atomic(output / "figures" / f"{name}.png", durable=False) as scratch:
                    scratch.write_bytes(image)
    for name, table in shown.items():
        tables.write_all_forms(output / "tables" / name, table)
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
