"""What a search or a comparison decides to run. Nothing here starts Ray."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

import recbole_debias
from recbole_debias import InputError
from recbole_debias.config import Config
from recbole_debias.experiment.equal_tuning import spaces_of
from recbole_debias.experiment.ledger import Ledger, Search
from recbole_debias.experiment.plan import read_experiment, variants
from recbole_debias.experiment.points import draw_of
from recbole_debias.settings.spaces import space_from

SPACE = space_from({"learning_rate": {"uniform": [0.001, 1]}, "score": ["dot", "cosine"]})


def ledger_of(draws, lag=0, asha=False, **settings):
    return Ledger(Search(Config("Vanilla", config_dict=settings), {}, None, SPACE, draws, asha), lag)


def play(ledger, rng, until):
    """Start all that can start, and end them in a random order. The best learning rate is 0.3."""
    while len(ledger.ended) < until:
        while ledger.start_next() is not None:
            pass
        number = int(rng.choice(list(ledger.running)))
        status, best = "finished", 1 - abs(ledger.running[number]["point"]["learning_rate"] - 0.3)
        for validation in range(1, 10):
            score = best * validation / 9
            if not ledger.goes_on(number, validation, score):
                status = "stopped early"
                break
        ledger.end(number, {"status": status, "error": None, "valid_score": score})


@pytest.mark.parametrize("asha", [False, True])
def test_optunas_points_depend_neither_on_an_interruption_nor_on_which_trial_ends_first(asha):
    unbroken, broken, resumed = (ledger_of([None] * 24, lag=2, asha=asha) for _ in range(3))
    play(unbroken, np.random.default_rng(0), until=24)
    play(broken, np.random.default_rng(1), until=13)
    resumed.restore(json.loads(json.dumps(list(broken.ended.values()))))
    play(resumed, np.random.default_rng(2), until=24)
    assert resumed.ended == unbroken.ended
    assert ("stopped early" in {entry["status"] for entry in resumed.ended.values()}) == asha


@pytest.mark.parametrize("metric", ["Recall@20", "ARP@20"])
def test_optuna_follows_the_scores_in_the_metrics_direction(metric):
    ledger = ledger_of([None] * 50, valid_metric=metric)
    play(ledger, np.random.default_rng(0), until=50)
    misses = [abs(ledger.ended[number]["point"]["learning_rate"] - 0.3) for number in range(25, 50)]
    assert np.median(misses) < 0.15 if metric == "Recall@20" else np.median(misses) > 0.35  # At random it is 0.25.


@pytest.mark.parametrize(("metric", "winner"), [("Recall@20", 1), ("ARP@20", 0)])
def test_the_winner_is_the_first_of_the_best_finished_trials(metric, winner):
    ledger = ledger_of([None] * 5, valid_metric=metric)
    outcomes = [("finished", 0.2), ("finished", 0.3), ("finished", 0.3), ("stopped early", 0.4), ("stopped early", 0.1)]
    entries = [
        {"number": number, "status": status, "valid_score": score, "error": None}
        for number, (status, score) in enumerate(outcomes)
    ]
    ledger.restore(entries[::-1])
    assert ledger.winner()["number"] == winner


def test_trials_that_were_stored_without_numbers_are_found_by_their_draws():
    draws = [{"learning_rate": rate, "score": 0} for rate in (0.1, 0.2, 0.2, 0.3)]
    ledger = ledger_of(draws)
    ledger.restore([{"drawn": draws[3]}, {"drawn": draws[1]}])
    assert ledger.left() == [0, 2]


def test_defaults_outside_the_space_have_no_draw():
    assert draw_of(SPACE, {"learning_rate": 0.5, "score": "cosine"}) == {"learning_rate": 0.5, "score": 1}
    assert draw_of(SPACE, {"learning_rate": 2, "score": "cosine"}) is None
    assert draw_of(space_from({"epochs": {"quniform": [10, 30, 10]}}), {"epochs": 15}) is None


def table_of(plan, dataset=None, **shared):
    Path("e.yaml").write_text(plan)
    return variants(read_experiment("e.yaml", {}), dataset, shared)


def test_a_search_leaves_given_settings_alone_but_not_those_that_a_run_starts_from():
    run = "{model: PopNeg, extends: cosine, loss: softmax, sweep: {train_neg_sample_args.alpha: [0.7]}}"
    [space] = spaces_of(table_of(f"runs: {{a: {run}}}", decay_per_row=1), trials=2).values()
    assert list(space) == ["learning_rate", "score"]


@pytest.mark.parametrize(
    ("plan", "trials", "message"),
    [
        ("models: [Vanilla]", -1, "'trials'"),
        ("models: [BPR]", 2, "no shipped search space for BPR. Give its run a `space`"),
        ("runs: {a: {space: {backbone: [MF]}}}", 2, "cannot search 'backbone'"),
        ("runs: {a: {space: {alpah: [1]}}}", 2, "Did you mean 'alpha'"),
        ("runs: {a: {space: [alpha]}}", 2, "The space of 'a'"),
        ("runs: {a: missing.yaml}", None, "Cannot read the settings file missing.yaml"),
        ("runs: {a: {config_files: 3}}", None, "must be a path"),
    ],
)
def test_a_bad_plan_is_refused_before_it_starts(plan, trials, message):
    Path("e.yaml").write_text(plan)
    with pytest.raises(InputError, match=message):
        recbole_debias.compare(experiment="e.yaml", trials=trials)
    assert list(Path().iterdir()) == [Path("e.yaml")]


def write_best(name, model, dataset="ml-100k", **settings):
    config = Config(model, dataset, config_dict={"split_seed": 7} | settings)
    Path(name).write_text(yaml.safe_dump({"model": model, "dataset": dataset} | config.settings))


def test_runs_take_their_files_models_and_split_and_the_comparisons_scoring():
    write_best("a.yaml", "Vanilla", learning_rate=0.123, topk=[20], seed=5)
    write_best("b.yaml", "DTDN", alpha=0.9, beta=0.9)
    plan = "{runs: {a: a.yaml, b: {config_files: [b.yaml], beta: 0.1}, c: {model: DICE}}}"
    a, b, c = (variant.config for variant in table_of(plan, epochs=2))
    assert (a.model, a["learning_rate"], a["epochs"], a["dial"], a["seed"]) == ("Vanilla", 0.123, 2, True, 2020)
    assert (b.model, b.backbone, b["alpha"], b["beta"]) == ("DTDN", "LightGCN", 0.9, 0.1)
    assert a.split_seed == b.split_seed == c.split_seed == 7
    assert a["topk"] == b["topk"]


def test_tuned_settings_are_not_tested_on_another_split_of_the_same_data(clicks_file):
    write_best("a.yaml", "Vanilla", learning_rate=0.123)
    write_best("b.yaml", "DICE", split_seed=8)
    write_best("c.yaml", "DICE", "ml-1m")
    with pytest.raises(InputError, match="'a' has split_seed 7, and the comparison has 8"):
        table_of("runs: {a: a.yaml, b: b.yaml}")
    with pytest.raises(InputError, match="'a' has split_seed 7, and the comparison has 9"):
        table_of("runs: {a: a.yaml}", "ml-100k", split_seed=9)
    with pytest.raises(InputError, match="for different data"):
        table_of("runs: {a: a.yaml, c: c.yaml}")
    elsewhere = table_of("runs: {a: a.yaml, b: b.yaml}", clicks_file)[0].config
    assert (elsewhere["learning_rate"], elsewhere.split_seed) == (0.123, 2020)
    assert elsewhere.typed.eval_args.split == "auto"
