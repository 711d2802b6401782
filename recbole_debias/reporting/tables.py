"""The report's tables, and their files."""

import io
import math
import re

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_debias.reporting.findings import Findings
from recbole_debias.reporting.latex import to_latex
from recbole_debias.reporting.statistics import Difference
from recbole_debias.serving.writing import as_spreadsheet_text, write_delimited


def split_table(findings: Findings) -> pd.DataFrame:
    """The size and the entropy of each part."""
    parts = findings.rows.summary()
    return pd.DataFrame(
        {"part": name, "rows": f"{part['rows']:,}", "entropy (nats)": f"{part['entropy']:.3f}"}
        for name, part in parts.items()
    )


def format_for(values: np.ndarray) -> str:
    """Counts need one decimal, and shares four."""
    return ",.1f" if values.mean() > 1 else ".4f"


def _mean(values: np.ndarray) -> str:
    return format(values.mean(), format_for(values))


def _mean_and_spread(values: np.ndarray) -> str:
    if len(values) < 2:
        return _mean(values)
    return f"{_mean(values)} ± {values.std(ddof=1):{format_for(values)}}"


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _is_missing(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _cell(value: object) -> str:
    if _is_missing(value):
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def result_table(findings: Findings, differences: dict[str, Difference]) -> pd.DataFrame:
    """Each method's test metrics at the headline's list length, the most accurate first."""
    keys = [key for key in findings.keys if key.endswith(f"@{findings.k}")]
    table = []
    for method in sorted(findings.methods, key=lambda method: -method.scores(findings.metric).mean()):
        line = {
            "method": method.name,
            "seeds": str(len(method.results)),
            findings.metric: _mean_and_spread(method.scores(findings.metric)),
        }
        if differences:
            found = differences.get(method.name)
            line[f"against {findings.baseline}"] = f"{found.gain:+.1%}" if found else ""
            line["p"] = _p_value(found.p) if found else ""
        line |= {key: _mean(method.scores(key)) for key in keys if key != findings.metric}
        table.append(line | {"seconds": f"{np.mean([result['seconds']['total'] for result in method.results]):,.0f}"})
    return pd.DataFrame(table)


def reference_table(findings: Findings) -> dict[str, pd.DataFrame]:
    """The references, and each dialled method's weights without the dial. Runs of format 1 have neither."""
    results = {name: [metrics] for name, metrics in findings.references.items()}
    for method in findings.methods:
        if method.results[0].get("dial"):
            results[f"{method.name} without the dial"] = [run["dial"]["test_result_without"] for run in method.results]
    keys = [key for key in findings.keys if key.endswith(f"@{findings.k}")]
    table = [
        {"lists": name}
        | {key: _mean(np.array([run[key] for run in runs])) if all(key in run for run in runs) else "" for key in keys}
        for name, runs in results.items()
    ]
    return {"references": pd.DataFrame(table)} if table else {}


def beside_references(findings: Findings, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The results with the references below them, as the page shows them."""
    results = tables["results"]
    if "references" not in tables:
        return results
    references = tables["references"].rename(columns={"lists": "method"})
    references["method"] = [
        f"Reference: {name}" if name in findings.references else name for name in references["method"]
    ]
    return pd.concat([results, references]).fillna("")


def trial_table(findings: Findings) -> pd.DataFrame:
    """The trials of a search, the winner first."""
    columns = ["trial", *findings.searched, "valid_score", "epochs", "status"]
    table = findings.summary.sort_values(["winner", "valid_score"], ascending=False)[list(dict.fromkeys(columns))]
    return table.map(_cell)


def group_tables(findings: Findings) -> dict[str, pd.DataFrame]:
    """A sequential model's results by history length and by the target's popularity."""
    tables: dict[str, list[dict[str, str]]] = {}
    key = findings.metric if findings.metric.startswith("ndcg") else f"recall@{findings.k}"
    for method in findings.methods:
        for name, groups in method.results[0].get("test_groups", {}).items():
            if key not in groups[0]:  # Among several runs, one may have had other list lengths.
                continue
            by_seed = [[group[key] for group in result["test_groups"][name]] for result in method.results]
            scores = {
                f"{n + 1}: {group['from']} to {group['to']}": f"{score:.4f}"
                for n, (group, score) in enumerate(zip(groups, np.mean(by_seed, 0), strict=True))
            }
            tables.setdefault(name, []).append({key: method.name, **scores})
    return {name: pd.DataFrame(lines).fillna("") for name, lines in tables.items()}


def as_csv(table: pd.DataFrame) -> bytes:
    """CSV in which no cell can be taken for a spreadsheet's formula."""
    texts = (
        table.select_dtypes(object)
        .map(lambda value: None if value is None or _is_missing(value) else str(value))
        .astype("string")
    )
    safe, _ = as_spreadsheet_text(pa.Table.from_pandas(table.assign(**texts), preserve_index=False))
    file = io.BytesIO()
    write_delimited(file, [safe], ",")
    return file.getvalue()


def all_forms(table: pd.DataFrame) -> dict[str, bytes]:
    """The content of the table's files, by their endings."""

    def as_markdown(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", text).replace("\n", " ")

    markdown = table.map(as_markdown).rename(columns=as_markdown).to_markdown(index=False, disable_numparse=True)
    return {"csv": as_csv(table), "md": f"{markdown}\n".encode(), "tex": to_latex(table).encode()}
