"""What a command may replace, and how it writes."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import QUICK

import recbole_debias
from recbole_debias import InputError
from recbole_debias.storage import write_json

MINE = "user_id,item_id\nmine,precious\n"


@pytest.fixture(scope="module")
def folder(clicks, tmp_path_factory):
    return recbole_debias.run("Vanilla", clicks, output=tmp_path_factory.mktemp("run"), epochs=1, **QUICK)["output"]


pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def words(folder, clicks_file):
    """For each command, the words that make it write into the folder `out`."""
    Path("p").write_text("learning_rate choice [0.01]")
    train = [f"--dataset={clicks_file}", "--model=Vanilla", "--epochs=1", "--threads=1", "--refit=false"]

    def words(name, out="out"):
        return {
            "run": ["run", *train, f"--output={out}"],
            "compare": ["compare", *train, f"--output={out}"],
            "tune": ["tune", *train, f"--output={out}"],
            "hyper": ["hyper", *train, "--params_file=p", f"--output_file={out}/result.txt"],
            "split": ["split", clicks_file, f"--output={out}"],
            "evaluate": ["evaluate", folder, f"--output={out}/metrics.json"],
            "csv": ["recommend", folder, f"--output={out}/lists.csv"],
            "tsv": ["recommend", folder, f"--output={out}/lists.tsv"],
            "parquet": ["recommend", folder, f"--output={out}/lists.parquet"],
            "export": ["export", folder, f"--output={out}"],
            "report": ["report", folder, f"--output={out}"],
        }[name]

    return words


def plant(name):
    path = Path("out", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(MINE)
    return path


def files(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


WRITERS = ["run", "hyper", "split", "evaluate", "csv", "tsv", "parquet", "export", "report"]


@pytest.mark.parametrize("name", WRITERS)
def test_no_file_that_a_command_writes_replaces_the_users_without_overwrite(command, words, name, monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    monkeypatch.setenv("USERPROFILE", str(Path("home").absolute()))
    assert command(*words(name, "~/out"))[0] == 0
    written = [path.relative_to("home/out") for path in files("home/out")]
    assert written
    for one in written:
        mine = plant(one)
        status, _, errors = command(*words(name))
        assert (status, str(mine) in errors, "--overwrite" in errors) == (1, True, True)
        assert (files("out"), mine.read_text()) == ([mine], MINE)
        mine.unlink()

    mine = [plant(one) for one in written if one.name != ".lock"]  # Not every system empties a lock file.
    assert command(*words(name), "--overwrite")[0] == 0
    assert not any(path.exists() and b"precious" in path.read_bytes() for path in mine)


@pytest.mark.parametrize(
    ("name", "mine"),
    [
        *((name, mine) for name in ("compare", "tune") for mine in ("summary.csv", "study.json", "tables/results.tex")),
        ("compare", "runs/00-Vanilla-MF-seed2020/ids.json"),
        ("tune", "best.yaml"),
        ("tune", "best/result.json"),
    ],
)
def test_a_study_refuses_before_it_reads_the_data(command, words, name, mine, caplog):
    mine = plant(mine)
    status, _, errors = command(*words(name))
    assert (status, "--overwrite" in errors, "Read " in caplog.text) == (1, True, False)
    assert (files("out"), mine.read_text()) == ([mine], MINE)


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("run", "split")])
def test_a_command_replaces_its_own_earlier_output(command, words, name):
    assert command(*words(name))[0] == command(*words(name))[0] == 0


def test_a_report_keeps_a_table_that_was_edited_and_replaces_one_of_the_first_release(folder):
    recbole_debias.report(folder, "out")
    Path("out/.report-files.json").unlink()
    recbole_debias.report(folder, "out")
    mine = plant("tables/results.tex")
    with pytest.raises(InputError, match="results.tex exists"):
        recbole_debias.report(folder, "out")
    assert mine.read_text() == MINE


def test_lists_with_more_columns_are_lists_unless_they_are_an_input(folder):
    Path("a.csv").write_text("user_id,rank,item_id,score,dial\nu1,1,i1,5,0\n")
    with pytest.raises(InputError, match="is an input"):
        recbole_debias.recommend(folder, "a.csv", history="a.csv")
    recbole_debias.recommend(folder, "a.csv", top=1)
    assert len(Path("a.csv").read_text().splitlines()) == 241


def test_what_is_not_a_plain_file_is_never_replaced(folder):
    Path("a.csv").mkdir()
    with pytest.raises(InputError, match="not a plain file"):
        recbole_debias.recommend(folder, "a.csv", overwrite=True)


def test_a_replaced_file_keeps_its_mode_and_a_link_stays_one(folder):
    recbole_debias.recommend(folder, "served/lists.csv", top=1)
    Path("served/lists.csv").chmod(0o640)
    Path("link.csv").symlink_to("served/lists.csv")
    recbole_debias.recommend(folder, "link.csv", top=2)
    assert Path("link.csv").is_symlink()
    assert stat.S_IMODE(Path("served/lists.csv").stat().st_mode) == 0o640
    assert len(Path("served/lists.csv").read_text().splitlines()) == 481


def test_the_folder_is_synced_after_the_rename(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, Path("a.json").exists())))
    write_json(Path("a.json"), {})
    assert synced == [(Path("a.json").stat().st_ino, False), (Path().stat().st_ino, True)]


def test_inputs_may_lie_under_the_home_folder(folder, monkeypatch):
    from recbole_debias.experiment.plan import read_experiment
    from recbole_debias.settings.spaces import read_space

    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path.cwd()))
    Path("h.csv").write_text("user,item\nnew,i1\n")
    Path("e.yaml").write_text("models: [Vanilla]")
    Path("p").write_text("models choice ['Vanilla']")
    assert set(recbole_debias.load(folder).recommend(history="~/h.csv")["user_id"]) == {"new"}
    assert read_experiment("~/e.yaml", {}).models == ["Vanilla"]
    assert read_space("~/e.yaml") == read_space("~/p") == {"models": ("choice", ["Vanilla"])}


def test_a_reader_that_stops_early_is_no_error(folder):
    words = [sys.executable, "-m", "recbole_debias", "recommend", folder, "--top=100", "--threads=1"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"user_id,rank")
        process.stdout.close()
        [notice] = process.stderr.read().splitlines()
        assert (notice.startswith(b"This run was not refit"), process.wait()) == (True, 0)


def on_a_full_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.mark.parametrize(
    "allocate",
    [lambda: torch.empty(2**58), lambda: np.empty(2**58), lambda: pa.allocate_buffer(2**60), on_a_full_gpu],
    ids=["torch", "numpy", "arrow", "cuda"],
)
def test_a_failed_allocation_is_a_clear_error_and_no_sign_of_damage(command, folder, monkeypatch, allocate):
    from recbole_debias.experiment.workers import describe

    monkeypatch.setattr("recbole_debias.storage._checksum", lambda *args: allocate())
    status, _, errors = command("evaluate", folder)
    assert (status, errors.startswith("error: Ran out of memory.")) == (1, True)
    with pytest.raises((MemoryError, RuntimeError)) as on_a_worker:
        allocate()
    assert describe(on_a_worker.value).startswith("Ran out of memory.")
