"""Which files a report writes, and which of those on disk an earlier report wrote."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from recbole_debias.outputs import Recogniser, head, json_with, recognises
from recbole_debias.reporting.rendering import is_page_of
from recbole_debias.storage import atomic, read_json, write_json

PAGE = "report.html"
STUDIES = ("comparison", "search")  # The kinds that have a `summary.csv`.
# Figures and tables look like anyone's, so the checksums of ours are kept beside them.
_CHECKSUMS = ".report-files.json"


def _is_page(path: Path) -> bool:
    start = head(path)
    is_of_first_release = start.startswith("<!doctype html>") and '<div id="verdict">' in start
    return is_of_first_release or is_page_of("report")(path)


def _is_summary(path: Path) -> bool:
    return head(path).startswith(("name,model,backbone,seed,status,", "trial,model,seed,status,"))


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksums(output: Path) -> dict[str, list[str]] | None:
    path = output / _CHECKSUMS
    return read_json(path)["checksums"] if recognises(json_with("checksums"), path) else None


def report_outputs(kind: str, output: Path, page: str = PAGE) -> dict[Path, Recogniser]:
    """Every file that the report of a `run`, several `runs`, a `comparison` or a `search` may write into `output`."""
    from recbole_debias.reporting.figures import FIGURES

    checksums = _checksums(output)

    def is_part_of_a_report(path: Path) -> bool:
        if checksums is None:  # Release 0.1.0 kept none, so its page has to vouch for the files beside it.
            return any(recognises(_is_page, one) for one in output.glob("*.html"))
        return _checksum(path.read_bytes()) in checksums.get(path.relative_to(output).as_posix(), [])

    tables = ["split", "results", "references", "dial", "history_length", "target_popularity"]
    outputs: dict[Path, Recogniser] = {output / page: _is_page, output / _CHECKSUMS: json_with("checksums")}
    if kind in STUDIES:
        outputs[output / "summary.csv"] = _is_summary
    if kind == "search":
        tables.append("trials")
    for figure in FIGURES:
        outputs |= {output / "figures" / f"{figure.name}.{form}": is_part_of_a_report for form in ("png", "pdf")}
    for name in tables:
        outputs |= {output / "tables" / f"{name}.{form}": is_part_of_a_report for form in ("csv", "md", "tex")}
    return outputs


def write_parts(output: Path, files: Mapping[str, bytes], replaceable: Mapping[Path, Recogniser]) -> None:
    """Write figures and tables, by their paths within `output`.

    The checksums of the old and the new files go first, so that an interrupted report can be written again.
    """
    checksums: dict[str, list[str]] = {name: [_checksum(content)] for name, content in files.items()}
    for path, recogniser in replaceable.items():
        if path.parent != output and recognises(recogniser, path) and path.exists():
            checksums.setdefault(path.relative_to(output).as_posix(), []).append(_checksum(path.read_bytes()))
    write_json(output / _CHECKSUMS, {"checksums": checksums})
    for name, content in files.items():
        with atomic(output / name, durable=False) as scratch:
            scratch.write_bytes(content)
