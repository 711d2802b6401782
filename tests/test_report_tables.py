"""The report of several run folders, and its tables for a paper."""

import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import recbole_debias
from recbole_debias.reporting import figures
from recbole_debias.reporting.latex import to_latex
from recbole_debias.reporting.tables import as_csv

QUICK = {"epochs": 1, "use_gpu": False, "refit": False, "references": False, "dial": False, "split_seed": 1}
RUNS = {
    "ease": {"model": "PopEASE", "topk": [10, 20, 50]},
    "one": {"model": "Vanilla", "seed": 1},
    "two": {"model": "Vanilla", "seed": 2},
    "a-much-longer-name-for-a-run-that-has-a-dial": {"model": "PopEASE", "dial": True, "valid_metric": "NDCG@10"},
}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(figures, "FIGURES", [])


@pytest.fixture(scope="module")
def runs(clicks, tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for name, settings in RUNS.items():
        recbole_debias.run(dataset=clicks, output=root / name, **QUICK | settings)
    return [root / name for name in RUNS]


def score(folder, key):
    return recbole_debias.load(folder).result["test_result"][key]


def test_several_runs_are_one_comparison_with_their_seeds_together(runs, command):
    assert command("report", *runs, "--output=out")[0] == 0
    results = pd.read_csv("out/tables/results.csv").set_index("method")
    assert set(results.index) == {"Vanilla (MF)", "PopEASE, ease", f"PopEASE, {runs[3].name}"}
    seeds = [score(folder, "recall@20") for folder in runs[1:3]]
    assert results["recall@20"]["Vanilla (MF)"] == f"{np.mean(seeds):.4f} ± {np.std(seeds, ddof=1):.4f}"
    assert results["against Vanilla"].notna().sum() == 2
    assert "do not rank on equal terms" in Path("out/report.html").read_text()


def test_a_run_with_shorter_lists_is_measured_at_the_first_ones_length(runs, clicks):
    recbole_debias.run("PopEASE", clicks, output="short", topk=[5], valid_metric="Recall@5", **QUICK)
    recbole_debias.report([runs[1], "short"], "out")
    results = pd.read_csv("out/tables/results.csv").set_index("method")
    assert results["recall@20"]["PopEASE"] == recbole_debias.load("short", topk=[20]).evaluate()["recall@20"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split_seed": 2}, "do not share a split.*their test rows differ"),
        ({"eval_args.mode": "uni20"}, "'eval_args.mode' is 'full' and 'uni20'"),
        ({"blocked": "first item"}, "rank different items"),
        ({"topk": [10, 20, 50]}, "the same settings and seed"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(runs, clicks, command, settings, message):
    if "blocked" in settings:
        settings = {"blocked": [clicks["item_id"].iloc[0]]}
    recbole_debias.run("PopEASE", clicks, output="other", **QUICK | settings)
    status, _, errors = command("report", runs[0], "other", "--output=out")
    assert status == 1 and re.search(message, errors) and not Path("out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name one with --output"),
        (["--output=out", "--baseline=Vanila"], "Vanilla"),
        (["--output=out", "--columns=recal@20"], "recall@20"),
        (["missing", "--output=out"], "missing is not a run folder"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(runs, command, words, message):
    status, _, errors = command("report", *runs[:2], *words)
    assert status == 1 and message in errors and not Path("out").exists()


def test_the_latex_table_has_the_chosen_columns_the_best_in_bold_and_marks(runs):
    recbole_debias.report(runs[:3], "out", baseline="PopEASE", columns="NDCG@50,arp")
    lines = Path("out/tables/results.tex").read_text().splitlines()
    heading, ease, vanilla = (lines[row].removesuffix(r" \\").split(" & ") for row in (2, 4, 5))
    assert heading == ["Method", r"NDCG@50$^{\uparrow}$", r"ARP@20$^{\downarrow}$"]
    seeds = [score(folder, "ndcg@50") for folder in runs[1:3]]
    assert ease[1] == rf"\textbf{{{score(runs[0], 'ndcg@50'):.4f}}}"
    assert vanilla[1] == rf"{np.mean(seeds):.4f}{{\scriptsize$\pm${np.std(seeds, ddof=1):.4f}}}$^{{\dagger}}$"
    ease_is_lower = score(runs[0], "arp@20") < np.mean([score(folder, "arp@20") for folder in runs[1:3]])
    assert ("textbf" in ease[2], "textbf" in vanilla[2]) == (ease_is_lower, not ease_is_lower)


def test_a_difference_that_may_be_noise_has_no_mark(runs, clicks):
    recbole_debias.run("PopEASE", clicks, output="twin", topk=[20], **QUICK)
    recbole_debias.report([runs[0], "twin", runs[1]], "out", baseline="PopEASE, ease", columns="recall")
    _, twin, vanilla = Path("out/tables/results.tex").read_text().splitlines()[4:7]
    by_user = [recbole_debias.load(folder).lists().recall(20) for folder in runs[:2]]
    assert scipy.stats.ttest_rel(*by_user).pvalue < 0.01
    assert "dagger" in vanilla and "$^" not in twin and "textbf" in twin


def overfull_boxes(*tables):
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)("needs LaTeX")
    body = "".join(tables)
    Path("a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "a.tex"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return re.findall("Overfull.*", done.stdout)


def test_every_latex_table_fits_a_page(runs):
    recbole_debias.report(runs, "default")
    recbole_debias.report(runs, "wide", columns=list(recbole_debias.load(runs[1]).result["test_result"]))
    recbole_debias.report(runs[3], "alone")
    for name, columns in (("default", 3), ("alone", 5)):  # A long name takes the room of two columns.
        table = Path(name, "tables/results.tex").read_text()
        assert table.count(r"\begin{tabular}") == 1 and table.splitlines()[2].count("&") == columns - 1
    names = ["W" * 70, "m " * 80, "中" * 20, "DTDN (LightGCN) learning_rate=0.001", *map(str, range(120))]
    odd = pd.DataFrame({"name": names, "x" * 60: names, "±": names})
    assert overfull_boxes(*(path.read_text() for path in Path().glob("*/tables/*.tex")), to_latex(odd)) == []
    assert overfull_boxes(r"\mbox{" + "W" * 70 + "}")


def test_a_name_with_a_comma_stays_one_column_of_a_csv_file():
    table = pd.DataFrame({"method": ["a"], "against PopEASE, run-1": ["+5.0%"]})
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(as_csv(table))), table)
