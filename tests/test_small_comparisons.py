from pathlib import Path

import pytest

import recbole_debias
from recbole_debias.experiment import comparison

SHORT = {"epochs": 1, "threads": 1, "use_gpu": False, "dial": False}


class RayWasStarted(Exception):
    pass


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    def start(*arguments, **keywords):
        raise RayWasStarted

    monkeypatch.setattr(comparison, "ray_session", start)


def test_a_small_comparison_needs_no_ray_and_gives_what_single_runs_give(clicks, no_figures):
    summary = recbole_debias.compare("Vanilla,PopNeg", clicks, output="c", **SHORT)
    for model, folder in zip(summary["model"], summary["folder"], strict=True):
        alone = recbole_debias.run(model, clicks, saved=False, **SHORT)
        assert recbole_debias.load(Path("c", folder)).result["test_result"] == alone["test_result"]


def test_a_failed_run_leaves_no_folder_and_the_next_goes_on(clicks, no_figures):
    Path("e.yaml").write_text("runs: {bad: {model: MF_IPS, pscore_method: nb}, good: {model: Vanilla}}")
    summary = recbole_debias.compare(dataset=clicks, experiment="e.yaml", output="c", **SHORT)
    assert list(summary["status"]) == ["failed", "finished"]
    assert "random-exposure sample" in summary["error"][0]
    assert not Path("c", summary["folder"][0]).exists()


@pytest.mark.parametrize(
    "more", [{"seeds": "1,2,3,4,5"}, {"epochs": 100_000}, {"trials": 2}, {"ray_address": "127.0.0.1:1"}]
)
def test_anything_larger_goes_to_ray(clicks, more):
    with pytest.raises(RayWasStarted):
        recbole_debias.compare("Vanilla", clicks, **SHORT | more)
