"""The manual's commands and the shipped experiments, run for one epoch on small stand-ins for their data."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, planted, walks, write_parts

import recbole_debias
from recbole_debias.settings.files import shipped

COMMAND = re.compile(r"(?:^|&& )(?:recbole-debias|python run_recbole_debias\.py) (.*)", re.MULTILINE)
AMONG_THE_COMMANDS = {"dcrec-table", "all-methods", "dtdn-against-its-control", "equal-tuning", "dtdn-ablations"}
SHORTER = {"compare": ["--seeds=1", "--steps_per_epoch=4"], "tune": ["--trials=2", "--steps_per_epoch=4"]}
TRAINS = ("run", "compare", "tune")


@pytest.fixture(scope="module", autouse=True)
def ray_on_loopback():
    with recbole_debias.ray_session(cpus=2):
        yield


@pytest.fixture(autouse=True)
def stand_ins(empty_working_folder, no_figures, clicks):
    clicks.assign(rating=5).to_csv("ratings.csv", index=False)
    clicks[["item_id"]].assign(title="A film").to_csv("movies.csv", index=False)
    clicks[:5].assign(user_id="new").to_csv("today.csv", index=False)
    for name in ("ml-10m", "ml-1m"):
        Path("dataset", name).mkdir(parents=True)
        planted(users=400).assign(rating=5).to_csv(f"dataset/{name}/{name}.inter", sep="\t", index=False)
    for name in ("ml-10m-dice", "adressa", "gowalla", "kuairec"):
        write_parts(f"DATA/{name}", train=clicks[clicks.index % 4 > 0], test=clicks[::4])
    rated = clicks.assign(rating=1 + clicks.index % 5)
    write_parts("DATA/coat", train=rated[rated.index % 4 > 0], test=rated[::4])
    clicks[["item_id"]].to_csv("DATA/kuairec/candidates.csv", index=False)
    events = walks()
    write_parts("DATA/reddit", train=events[events["timestamp"] < 7], test=events[events["timestamp"] == 7])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/own-data.md", "docs/tuning.md", "docs/results.md", "docs/sequences.md"]
)
def test_a_pages_commands_run(page, command):
    lines = COMMAND.findall("".join(blocks(page, "sh")).replace("\\\n", ""))
    assert lines
    for line in lines:
        words = [word for word in shlex.split(line, comments=True) if not word.startswith("--epochs")]
        words = ["run", *words] if words[0].startswith("-") else words
        shorter = SHORTER.get(words[0], [])
        words = [re.sub(r"^--trials=\d+", "--trials=2", word) for word in words]
        status, _, errors = command(*words, *["--epochs=1"] * (words[0] in TRAINS), *shorter)
        assert status == 0, f"{line}\n{errors}"


def test_the_python_example_runs():
    [example] = blocks("docs/own-data.md", "python")
    exec(example, names := {})
    assert set(names["lists"]["source"]) == {"model", "history"}


@pytest.mark.parametrize("name", [name for name in shipped("settings") if name.startswith("paper-")])
def test_a_papers_settings_run(name):
    result = recbole_debias.run(None, "ml-10m", name, epochs=1, saved=False)
    assert name.startswith(f"paper-{result['model'].lower()}")


@pytest.mark.parametrize("name", sorted(shipped("experiment").keys() - AMONG_THE_COMMANDS))
def test_a_shipped_experiment_runs(name):
    summary = recbole_debias.compare(experiment=name, epochs=1, steps_per_epoch=4, seeds="1")
    assert set(summary["status"]) == {"finished"}, summary["error"].dropna().tolist()
