"""Searches, comparisons and reports. One private Ray on loopback serves the whole file."""

import json
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import shop, walks, write_parts

import recbole_debias
from recbole_debias import InputError
from recbole_debias.config import Config
from recbole_debias.data.prepare import prepare_rows
from recbole_debias.data.rows import Part
from recbole_debias.experiment import comparison, trials, whole_runs, workers
from recbole_debias.experiment import search as searching
from recbole_debias.experiment.plan import read_experiment, split_config, variants
from recbole_debias.experiment.points import SearchOptions, all_draws, checked_space, point_of
from recbole_debias.reporting import figures
from recbole_debias.reporting.findings import gather
from recbole_debias.reporting.latex import to_latex
from recbole_debias.reporting.statistics import holm, paired_p
from recbole_debias.reporting.verdict import verdict
from recbole_debias.settings import layers
from recbole_debias.settings.files import shipped
from recbole_debias.settings.spaces import read_space
from recbole_debias.trainer.study_folder import StudyFolder

SMALL = {"epochs": 3, "use_gpu": False, "embedding_size": 16, "steps_per_epoch": 20}


@pytest.fixture(scope="module", autouse=True)
def ray_on_loopback():
    with recbole_debias.ray_session(cpus=2):
        yield


def test_ray_listens_on_loopback_only():
    import psutil

    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    hosts = {
        address.ip
        for one in processes
        for link in one.net_connections()
        for address in (link.laddr, link.raddr)
        if address
    }
    assert hosts
    assert {host.removeprefix("::ffff:") for host in hosts} <= {"127.0.0.1", "::1"}


@pytest.mark.parametrize("name", shipped("experiment"))
def test_shipped_experiments_are_valid(name):
    plan = read_experiment(name, {})
    table = variants(plan, None, layers.normalise(plan.settings))
    assert plan.baseline in {variant.family for variant in table}
    assert len({json.dumps(variant.config.settings) + variant.config["model"] for variant in table}) > 1


@pytest.mark.parametrize(("flag", "expected"), [(None, [[1, 2], [3], [3]]), ("7", [[7], [7], [7]])])
def test_a_run_may_have_its_own_seeds_and_a_flag_overrides_all(flag, expected):
    Path("plan.yaml").write_text("{runs: {a: {seeds: [1, 2]}, b: {sweep: {beta: [0, 1]}}}, seeds: 3}")
    assert [variant.seeds for variant in variants(read_experiment("plan.yaml", {"seeds": flag}), None, {})] == expected


@pytest.mark.parametrize("model", shipped("model"))
def test_every_model_has_a_valid_search_space(model):
    assert checked_space(None, Config(model), {"model": model})


def test_statistics():
    one, other = np.random.default_rng(0).random((2, 30))
    assert paired_p(one, other) == pytest.approx(scipy.stats.ttest_rel(one, other).pvalue)
    assert paired_p(one, one) == 1
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_a_comparison_and_its_page(command, clicks):
    clicks.assign(user_id="<i>" + clicks["user_id"]).to_csv("a.csv")
    pd.DataFrame({"item": clicks["item_id"].unique(), "title": "<b>$x_{"}).to_csv("titles.csv")
    Path("e.yaml").write_text(
        r"{models: [Vanilla], runs: {'=1+1 <b>$\x{': {model: DTDN, backbone: MF, sweep: {alpha: [0, 1]}}}}"
    )
    words = [
        "compare",
        "--experiment=e.yaml",
        "-d",
        "a.csv",
        "--item_file=titles.csv",
        "--seeds=1,2",
        "--backbones=MF,LightGCN",
    ]
    status, output, _ = command(*words, "--output=c", "--epochs=2", "--beta=0.1", "--use_gpu=false")
    summary, page = pd.read_csv("c/summary.csv"), Path("c/report.html").read_text()
    assert (status, "is the most accurate" in output) == (0, True)
    assert list(summary["model"]) == ["Vanilla"] * 4 + ["DTDN"] * 4
    assert (list(summary["seed"]), set(summary["status"])) == ([1, 2] * 4, {"finished"})
    assert summary["name"].iloc[-1].startswith("'=1+1")
    assert len({recbole_debias.load(Path("c", folder)).rows.fingerprint() for folder in summary["folder"]}) == 1
    alone = recbole_debias.run(
        "Vanilla", "a.csv", seed=2, split_seed=2020, epochs=2, dial=True, threads=1, use_gpu=False, saved=False
    )
    assert summary["recall@20"][1] == alone["test_result"]["recall@20"]

    results = pd.read_csv("c/tables/results.csv").set_index("method")
    own = summary["recall@20"][:2]
    assert results["recall@20"]["Vanilla (MF)"] == f"{own.mean():.4f} ± {own.std():.4f}"
    assert results["p"].notna().sum() == 2
    assert not re.search(r"<[bi]>|(src|href)=\"(?!data:)", page)
    assert "&lt;b&gt;$x_{" in page
    assert page.count("<img") == len(list(Path("c/figures").glob("*.png"))) == 8
    assert r"\<b\>" in Path("c/tables/results.md").read_text()
    assert r"\$\textbackslash" in Path("c/tables/results.tex").read_text()


def test_a_failed_run_shows_its_error_and_a_resumed_comparison_redoes_only_that(command, clicks_file, no_figures):
    Path("e.yaml").write_text("runs: {good: {model: Vanilla}, bad: {model: MF_IPS, pscore_method: nb}}")
    words = ["compare", "--experiment=e.yaml", "-d", clicks_file, "--output=c", "--epochs=1"]
    assert command(*words)[0] == 1
    summary = pd.read_csv("c/summary.csv")
    assert list(summary["status"]) == ["finished", "failed"]
    assert "random-exposure sample" in summary["error"][1]
    assert "random-exposure sample" in Path("c/report.html").read_text()
    written = Path("c", summary["folder"][0], "result.json").stat().st_mtime_ns
    assert "Add --resume" in command(*words)[2]
    assert "differs" in command(*words, "--resume", "--seeds=5")[2]
    assert "1 of 2 runs failed" in command(*words, "--resume")[2]
    assert Path("c", summary["folder"][0], "result.json").stat().st_mtime_ns == written


def test_a_sequential_model_is_compared_on_its_own_split(clicks, no_figures):
    summary = recbole_debias.compare("DCRec,PopEASE", clicks, epochs=1, output="c")
    assert list(summary["status"]) == ["finished"] * 2
    assert pd.read_csv("c/tables/results.csv")["p"].notna().sum() == 1
    assert "By history length" in Path("c/report.html").read_text()


def test_a_grid_tests_the_winner_alone(command, clicks_file):
    Path("p").write_text("learning_rate choice [1e-7, 0.02, 1e30]\nbackbone choice ['MF']")
    status, output, _ = command(
        "tune", "-m", "Vanilla", "-d", clicks_file, "--space=p", "--search=grid", "--output=t", "--epochs=3"
    )
    summary = pd.read_csv("t/summary.csv").sort_values("learning_rate")
    assert (status, "learning_rate = 0.02" in output) == (0, True)
    assert (list(summary["status"]), list(summary["winner"])) == (
        ["finished", "finished", "failed"],
        [False, True, False],
    )
    assert "NaN or infinite" in summary["error"].iloc[2]
    assert not any("@" in column for column in summary)
    result = recbole_debias.load("t/best").result
    assert result["best_valid_score"] == summary["valid_score"].max()
    assert (
        recbole_debias.run(config_file_list=["t/best.yaml"], threads=1, saved=False)["test_result"]
        == result["test_result"]
    )
    assert Path("t/figures/sweeps.png").exists()

    Path("e.yaml").write_text("runs: {tuned: t/best.yaml}")
    compared = recbole_debias.compare(experiment="e.yaml", dial=False)
    assert compared["recall@20"].item() == result["test_result"]["recall@20"]


def test_asha_stops_weak_trials(clicks, no_figures):
    space = {"learning_rate": [0.02, 0.01, 1e-7, 2e-7, 3e-7]}
    summary = recbole_debias.tune("Vanilla", clicks, space, "grid", **SMALL | {"epochs": 9, "stopping_step": 9})
    assert summary["epochs"][summary["status"] == "stopped early"].min() == 4
    assert summary["epochs"][summary["winner"]].item() == 9


@contextmanager
def interrupted_after(entries):
    save = StudyFolder.save

    def save_then_stop(self):
        save(self)
        if len(self.state["entries"]) == entries:
            signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StudyFolder, "save", save_then_stop)
        yield


@pytest.mark.parametrize("search", ["random", "optuna"])
def test_an_interrupted_search_resumes(clicks, search, no_figures):
    settings = {"search": search, "trials": 6} | SMALL
    with interrupted_after(2):
        recbole_debias.tune("Vanilla", clicks, output="t", **settings)
    before = StudyFolder("t").read()["entries"]
    summary = recbole_debias.tune("Vanilla", clicks, output="t", resume=True, **settings)
    assert StudyFolder("t").read()["entries"][: len(before)] == before
    assert summary["learning_rate"].nunique() == len(summary) == 6
    assert sorted(entry["number"] for entry in StudyFolder("t").read()["entries"]) == list(range(6))


def test_a_comparison_searches_each_run_alike_and_resumes(command, clicks_file, no_figures):
    Path("mine.py").write_text(
        "import torch, recbole_debias\n"
        "class Mine(recbole_debias.EmbeddingModel):\n"
        "    def losses(self, batch): return torch.nn.functional.softplus(-batch.margins()).mean()\n"
    )
    Path("e.yaml").write_text(
        "runs:\n"
        "  softmax: {model: PopNeg, loss: softmax}\n"
        "  mine: {model: 'mine.py:Mine', learning_rate: 1e-7, space: {learning_rate: [0.02]}}\n"
        "  as it is: {model: Vanilla, space: {}, seeds: 1}\n"
        "  broken: {model: MF_IPS, pscore_method: nb, seeds: 1}\n"
        "seeds: [1, 2]\n"
    )
    with interrupted_after(2):
        recbole_debias.compare(dataset=clicks_file, experiment="e.yaml", trials=3, output="c", **SMALL)
    before = StudyFolder("c").read()["entries"]
    words = ["compare", "--experiment=e.yaml", "-d", clicks_file, "--output=c"]
    words += [f"--{key}={value}" for key, value in SMALL.items()]
    assert "Add --resume" in command(*words, "--trials=3")[2]
    assert "differs" in command(*words, "--trials=4", "--resume")[2]
    assert "1 of 6 runs failed" in command(*words, "--trials=3", "--resume")[2]
    assert StudyFolder("c").read()["entries"][: len(before)] == before

    summary, tried = pd.read_csv("c/summary.csv"), pd.read_csv("c/trials.csv", float_precision="round_trip")
    assert list(summary["trials"]) == [3, 3, 3, 3, 0, 3]
    assert "Every trial failed" in summary["error"][5]
    assert list(tried["trial"]) == [0, 1, 2] * 3
    assert "loss" not in tried
    defaults = Config("PopNeg").typed
    assert (tried["learning_rate"][0], tried["decay_per_row"][0]) == (defaults.learning_rate, defaults.decay_per_row)
    assert list(tried["learning_rate"][3:6]) == [1e-7, 0.02, 0.02]
    assert list(tried["winner"][3:6]) == [False, True, False]
    for name, trials_of_run in list(tried.groupby("name", sort=False))[:2]:
        best = trials_of_run.loc[trials_of_run["valid_score"].idxmax()]
        runs = [recbole_debias.load(Path("c", folder)) for folder in summary["folder"][summary["name"] == name]]
        assert [run.config["learning_rate"] for run in runs] == [best["learning_rate"]] * 2
        assert runs[0].result["best_valid_score"] == best["valid_score"]


def test_the_public_trainable(clicks):
    from ray import tune

    run = tune.RunConfig(storage_path=str(Path.cwd()), verbose=0)
    space = {"learning_rate": tune.grid_search([1e-7, 0.02])}
    results = tune.Tuner(recbole_debias.trainable("Vanilla", clicks, **SMALL), param_space=space, run_config=run).fit()
    assert results.get_best_result("valid_score", "max").config == {"learning_rate": 0.02}


def test_trials_never_get_the_test_rows(clicks, monkeypatch, no_figures):
    """Each trial reports, as its score, the rows that reached its worker: 1 for train, 2 for valid, 4 for test."""
    from ray import tune

    def counting_trial(point, rows, **others):
        score = sum(2**n for n, part in enumerate([Part.TRAIN, Part.VALID, Part.TEST]) if (rows.part == part).any())
        tune.report({"valid_score": score, "finished": True, "epochs": 1, "seconds": 0})

    monkeypatch.setattr(workers, "trial", counting_trial)

    def counting_task(task, rows, **others):
        counting_trial(task["point"], rows[task["search"]])

    monkeypatch.setattr(trials, "_guarded_trial", counting_task)
    monkeypatch.setattr(searching, "_test_winner", lambda *args: None)
    run = tune.RunConfig(storage_path=str(Path.cwd()), verbose=0)
    [result] = tune.Tuner(recbole_debias.trainable("Vanilla", clicks, **SMALL), run_config=run).fit()
    summary = recbole_debias.tune("Vanilla", clicks, {"learning_rate": [0.01]}, "grid", **SMALL)
    assert result.metrics["valid_score"] == summary["valid_score"].item() == 1 + 2
    monkeypatch.setattr(comparison, "_train", lambda *args: None)
    recbole_debias.compare("Vanilla,PopEASE", clicks, trials=1, output="c", **SMALL)
    assert list(pd.read_csv("c/trials.csv")["valid_score"]) == [1 + 2] * 2


@pytest.mark.parametrize(
    ("space", "search", "message"),
    [
        ({"learning_rte": [1]}, "grid", "Did you mean 'learning_rate'"),
        ({"learning_rate": {"uniform": [-1, 1]}}, "random", "'learning_rate'"),
        ({"learning_rate": {"logunifrom": [1, 2]}}, "random", "Did you mean 'loguniform'"),
        ({"learning_rate": {"uniform": [1, 2]}}, "grid", "is a range"),
        ({"threshold": [None]}, "grid", "cannot be searched"),
        ({"epochs": [1]}, "gird", "Did you mean 'grid'"),
    ],
)
def test_a_bad_search_is_refused_before_it_starts(clicks, space, search, message):
    with pytest.raises(InputError, match=message):
        recbole_debias.tune("Vanilla", clicks, space, search)
    assert list(Path().iterdir()) == []


def test_recboles_loguniform_bounds_are_logarithms():
    Path("p").write_text("learning_rate loguniform -2,0")
    assert read_space("p")["learning_rate"].values == pytest.approx([np.exp(-2), 1])


def test_the_report_of_one_run(command, clicks):
    result = recbole_debias.run("BPR", clicks, output="run", epochs=1, valid_metric="ARP@10")
    assert command("report", "run", "--output=page")[0] == 0
    assert f"test recall@10 of {result['test_result']['recall@10']:.4f}" in Path("page/report.html").read_text()


@pytest.mark.parametrize(
    ("plan", "shared", "expected"),
    [
        ("models: [Vanilla, DTDN, PopEASE]", {}, ["MF", "MF", None]),
        ("models: [DTDN, Vanilla]", {}, ["MF", "MF"]),
        ("models: [DTDN, PopEASE]", {}, ["LightGCN", None]),
        ("models: [DTDN, Vanilla]", {"backbone": "LightGCN"}, ["LightGCN", "LightGCN"]),
        ("{models: [Vanilla], runs: {a: {model: DTDN, backbone: LightGCN}}}", {}, ["MF", "LightGCN"]),
        ("{backbones: [MF], runs: {a: {sweep: {backbone: [MF, LightGCN]}}}}", {}, ["MF", "LightGCN"]),
    ],
)
def test_models_are_compared_on_one_backbone_unless_others_are_named(plan, shared, expected):
    Path("e.yaml").write_text(plan)
    assert [variant.config["backbone"] for variant in variants(read_experiment("e.yaml", {}), None, shared)] == expected


@pytest.mark.parametrize("runs", [("a: {model: Vanilla}", "b: {model: DCRec}"), ("a: {seed: 1}", "b: {seed: 2}")])
def test_the_split_does_not_depend_on_the_order_of_the_runs(runs):
    events = walks()
    data = write_parts("d", train=events[events["timestamp"] < 7], test=events[events["timestamp"] == 7])
    splits = []
    for order in (runs, runs[::-1]):
        Path("e.yaml").write_text(f"runs: {{{', '.join(order)}}}")
        splits.append(prepare_rows(split_config(variants(read_experiment("e.yaml", {}), data, {}), data, {})))
    assert splits[0].fingerprint() == splits[1].fingerprint()
    assert ("the last training item" in splits[0].method) == ("DCRec" in runs[1])


def test_the_verdict_and_the_scatter_plot_are_over_all_seeds(clicks, no_figures):
    Path("summary.csv").write_text("mine")
    summary = recbole_debias.compare("Vanilla", clicks, seeds="1,2,3", output=".", overwrite=True, **SMALL)
    assert summary["arp@20"][0] != pytest.approx(mean := summary["arp@20"].mean(), abs=1e-2)
    findings = gather(Path())
    [point] = figures.accuracy_and_popularity(findings).axes[0].containers
    assert point.lines[0].get_xdata()[0] == pytest.approx(mean, abs=1e-3)
    findings.methods[0].lists_by_seed[1].popularity[:] = 3000
    assert re.search(r"recommends have 1,0\d\d training rows", " ".join(verdict(findings, {})))


@pytest.mark.parametrize(
    ("given", "gpu", "wanted"),
    [
        ({}, None, True),
        ({"gpu_id": 0}, 0, True),
        ({"gpu_id": ""}, None, False),
        ({"gpu_id": 1, "use_gpu": False}, None, False),
    ],
)
@pytest.mark.parametrize("verb", ["compare", "tune"])
def test_gpu_id_reaches_ray(clicks, monkeypatch, verb, given, gpu, wanted):
    asked = {}

    def reserve(threads, use_gpu):
        asked["wanted"] = use_gpu
        raise KeyboardInterrupt

    for module in (comparison, searching):
        monkeypatch.setattr(module, "ray_session", lambda address, gpu: nullcontext(asked.update(gpu=gpu)))
    for module in (whole_runs, trials):
        monkeypatch.setattr(module, "job_resources", reserve)
    with pytest.raises(KeyboardInterrupt):
        getattr(recbole_debias, verb)("Vanilla", clicks, **given)
    assert asked == {"gpu": gpu, "wanted": wanted}


def test_one_run_of_a_comparison_cannot_choose_its_gpu():
    Path("e.yaml").write_text("runs: {a: {gpu_id: 1}}")
    with pytest.raises(InputError, match="'gpu_id', which is a setting of the whole comparison"):
        recbole_debias.compare(experiment="e.yaml")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("embedding_size quniform 10,100,16", [16, 32, 48, 64, 80, 96]),
        ("embedding_size quniform 10,20,16", [16]),
        ("learning_rate quniform 0.05,0.3,0.1", [0.1, 0.2, 0.3]),
    ],
)
def test_quniform_takes_bounds_that_are_no_multiples_of_its_step(line, expected):
    Path("p").write_text(line)
    space = checked_space("p", Config("BPR"), {"model": "BPR"})
    points = all_draws(space, SearchOptions(search="random", trials=200, asha=False), seed=0)
    drawn = sorted({value for point in points for value in point_of(space, point).values()})
    assert drawn == pytest.approx(expected)
    assert type(drawn[0]) is type(expected[0])


def test_hypertuning_draws_whole_numbers_for_a_whole_step():
    from recbole.trainer import HyperTuning

    Path("p").write_text("embedding_size quniform 10,100,16")
    result = dict.fromkeys(["model", "best_valid_score", "best_valid_result", "test_result", "valid_score_bigger"], 1)
    tuning = HyperTuning(lambda point, files: result, algo="random", max_evals=1, params_file="p")
    tuning.run()
    assert repr(tuning.best_params["embedding_size"]) in {"16", "32", "48", "64", "80", "96"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("epochs choice " + "[" * 3000 + "]" * 3000, "limit of 20 brackets"),
        ("epochs choice [" + "-" * 50_000 + "1]", "too deeply"),
        ("epochs choice [" + "1," * 60_000 + "]", "limit of 100,000 bytes"),
        ("epochs quniform 17,30,16", "no multiple of 16"),
        ("learning_rate uniform 0,1e999", "Bad bounds"),
    ],
    ids=["brackets", "signs", "size", "steps", "infinite"],
)
def test_a_parameter_file_past_the_limits_is_refused(clicks, line, message):
    Path("p").write_text(line)
    with pytest.raises(InputError, match=message):
        recbole_debias.tune("Vanilla", clicks, "p")


ODD_NAMES = pd.DataFrame({"méthode": ["α Ω", "[x]", "*a", "Ångström ≤ 2 ± 1", "中ą 😀", "\\a_b^c~{d}%$#&<|>\n\n\x07"]})


def test_latex_holds_only_what_the_default_fonts_have():
    lines = to_latex(ODD_NAMES).splitlines()
    assert "".join(lines).isascii()
    assert lines[4:7] == [r"$\alpha$ $\Omega$ \\", r"{[}x] \\", r"{*}a \\"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles():
    start, end = r"\documentclass{article}\usepackage{booktabs}\begin{document}", r"\end{document}"
    Path("a.tex").write_text(start + to_latex(ODD_NAMES) + end)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "a.tex"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_studies_on_ones_own_file_split_by_time_and_measure_the_references_once(no_figures, monkeypatch):
    measure, calls = comparison.measure_references, []
    monkeypatch.setattr(comparison, "measure_references", lambda *parts: calls.append(1) or measure(*parts))
    summary = recbole_debias.compare("Vanilla,PopEASE", shop(), output="c", epochs=1)
    one, other = (recbole_debias.load(Path("c", folder)).result for folder in summary["folder"])
    assert (len(calls), one["split_method"][:2], one["dial"]["accuracy_budget"]) == (1, "TS", 0.05)
    assert one["references"] == other["references"] != {}
    assert "Every run ranks through the dial" in " ".join(summary.attrs["verdict"])

    summary = recbole_debias.tune("DTDN", shop(), {"alpha": [0.1]}, "grid", output="t", **SMALL)
    winner = recbole_debias.load("t/best")
    assert (winner.result["best_valid_score"], winner.config["item_prior"]) == (summary["valid_score"][0], "auto")
    assert list(winner.result["references"]) == ["bestsellers", "recent bestsellers", "EASE"]
