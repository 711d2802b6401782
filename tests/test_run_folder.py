import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import QUICK, ROOT, same_weights, shop, walks, write_parts

import recbole_debias
from recbole_debias import InputError
from recbole_debias.model.methods.vanilla import Vanilla
from recbole_debias.storage import locked, read_tensors
from recbole_debias.trainer import Trainer

KILLED_IN_THE_THIRD_EPOCH = """
import os, signal, sys
from recbole_debias import cli, register
register()
from recbole_debias.trainer import Trainer
validate = Trainer._valid_epoch
Trainer._valid_epoch = lambda self, *args, **kwargs: (
    os.kill(os.getpid(), signal.SIGKILL) if len(self.history) == 3 else validate(self, *args, **kwargs)
)
cli.main(sys.argv[1:])
"""


def weights(folder, stage="measured"):
    return read_tensors(Path(folder, f"{stage}.safetensors"))[0]


def interrupt(monkeypatch, model, data, at=2, stage="measured", **settings):
    train_epoch = Trainer._train_epoch

    def stopping(self, train_data, epoch, **options):
        loss = train_epoch(self, train_data, epoch, **options)
        if (epoch, self.stage) == (at, stage):
            raise KeyboardInterrupt
        return loss

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_train_epoch", stopping)
        recbole_debias.run(model, data, output="run", **settings)


def test_freshly_compiled_primitives_give_the_weights_of_cached_ones(clicks_file):
    words = [sys.executable, "-m", "recbole_debias", "run", f"--dataset={clicks_file}", "--epochs=1", "--use_gpu=false"]
    for folder in ("fresh", "cached"):
        subprocess.run([*words, f"--output={folder}"], env=os.environ | {"NUMBA_CACHE_DIR": "cache"}, check=True)
    assert same_weights(weights("fresh"), weights("cached"))


@pytest.mark.parametrize("model", ["DTDN", "DICE"])
def test_kill_and_resume_give_the_weights_of_a_straight_run(command, clicks_file, model, caplog):
    words = [
        "run",
        "-m",
        model,
        "-d",
        str(clicks_file),
        "--epochs=4",
        "--threads=1",
        "--use_gpu=false",
        "--valid_metric=NDCG@20",
        "--eval_args.split={IS: [0.6, 0.1, 0.3]}",
    ]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_IN_THE_THIRD_EPOCH, *words, "--output=run"], capture_output=True
    )
    assert killed.returncode == -signal.SIGKILL
    assert command(*words, "--output=run", "--resume")[0] == command(*words, "--output=straight")[0] == 0
    assert "Resuming after epoch 1" in caplog.text
    resumed, straight = (recbole_debias.load(folder).result for folder in ("run", "straight"))
    assert resumed["best_epoch"] >= 2
    assert resumed["history"] == straight["history"]
    assert same_weights(weights("run"), weights("straight"))


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("MACR", {"learner": "amsgrad"}),
        ("BPR", {}),
        ("DCRec", {}),
        ("Vanilla", {"stage": "refit", "refit": True, "at": 1}),
    ],
)
def test_resume_after_ctrl_c_needs_only_the_folder(monkeypatch, clicks, model, settings):
    data, settings = walks() if model == "DCRec" else clicks, QUICK | {"epochs": 4, "stopping_step": 9} | settings
    interrupt(monkeypatch, model, data, **settings)
    stage, _ = settings.pop("stage", "measured"), settings.pop("at", None)
    resumed = recbole_debias.run(output="run", resume=True, threads=1, use_gpu=False)
    assert resumed["history"] == recbole_debias.run(model, data, output="straight", **settings)["history"]
    assert same_weights(weights("run", stage), weights("straight", stage))


def test_a_large_checkpoint_is_written_less_often_and_resumes_to_the_same_weights(monkeypatch, clicks, caplog):
    monkeypatch.setattr("recbole_debias.trainer.checkpoint._SMALL_BYTES", 0)
    monkeypatch.setattr("recbole_debias.trainer.checkpoint._MOST_SHARE_OF_TIME", 1e-9)
    settings = QUICK | {"epochs": 4, "stopping_step": 9}
    interrupt(monkeypatch, "Vanilla", clicks, **settings)
    recbole_debias.run(output="run", resume=True, threads=1, use_gpu=False, state="INFO")
    assert "Resuming after epoch 0" in caplog.text
    recbole_debias.run("Vanilla", clicks, output="straight", **settings)
    assert same_weights(weights("run"), weights("straight"))


def test_resume_refuses_changes_and_nothing_is_overwritten(monkeypatch, clicks):
    settings = QUICK | {"epochs": 4}
    interrupt(monkeypatch, "Vanilla", clicks, **settings)
    for model, data, changes, message in [
        ("Vanilla", clicks, {}, "unfinished run. Add --resume"),
        ("Vanilla", clicks[1:], {"resume": True}, "the data has changed"),
        ("Vanilla", clicks, {"resume": True, "learning_rate": 0.5}, "'learning_rate' was .* and is now 0.5"),
        ("PopNeg", clicks, {"resume": True}, "'model' was 'Vanilla'"),
    ]:
        with pytest.raises(InputError, match=message):
            recbole_debias.run(model, data, output="run", **settings | changes)
    with pytest.raises(InputError, match="has not finished"):
        recbole_debias.evaluate("run")
    recbole_debias.run("Vanilla", clicks, output="run", resume=True, **settings)
    for resume in (False, True):
        with pytest.raises(InputError, match="never overwritten"):
            recbole_debias.run("Vanilla", clicks, output="run", resume=resume, **settings)


def test_a_run_stands_alone(clicks):
    clicks.to_csv("a.csv")
    result = recbole_debias.run("DTDN", "a.csv", output="run", epochs=2)
    Path("a.csv").unlink()
    shutil.move("run", "moved")
    assert recbole_debias.evaluate("moved") == result["test_result"]
    assert {path.suffix for path in Path("moved").iterdir()} <= {".json", ".safetensors", ".log", ""}


@pytest.mark.parametrize("name", ["run.json", "ids.json", "rows.safetensors", "measured.safetensors"])
@pytest.mark.parametrize("harm", ["deleted", "cut", "altered"])
def test_a_damaged_folder_names_the_file(clicks, name, harm):
    recbole_debias.run("Vanilla", clicks, output="run", epochs=1, **QUICK)
    path = Path("run", name)
    content = path.read_bytes()
    altered = (
        content[:-9000] + b"\7" + content[-8999:]
        if "tensors" in name
        else content.replace(b'"u1"', b'"u"').replace(b'"model"', b'"m"')
    )
    path.unlink() if harm == "deleted" else path.write_bytes(content[:-9] if harm == "cut" else altered)
    with pytest.raises(InputError, match=f"damaged.*{name}|{name}.*damaged"):
        recbole_debias.evaluate("run")


def test_a_run_of_format_1_opens_whole():
    run = recbole_debias.load(ROOT / "tests" / "stored" / "format-1", use_gpu=False)
    assert run.evaluate() == pytest.approx(run.result["test_result"], abs=1e-3)
    expected = pd.read_csv(run.folder.path.with_suffix(".csv"))
    pd.testing.assert_frame_equal(run.recommend(top=2), expected, check_dtype=False, atol=1e-4)


def test_every_model_and_both_kinds_of_study_of_format_1_open_whole(no_figures):
    shutil.unpack_archive(ROOT / "tests" / "stored" / "format-1.tar.xz", filter="data")
    runs = [recbole_debias.load(path.parent, use_gpu=False) for path in Path().rglob("run.json")]
    assert len(runs) == 18
    for run in runs:
        assert run.evaluate() == pytest.approx(run.result["test_result"], abs=1e-3), run.folder.path
    for study in ("comparison", "search"):
        recbole_debias.report(study, f"{study}-again")
        assert Path(f"{study}-again/summary.csv").read_text() == Path(study, "summary.csv").read_text()


@pytest.mark.parametrize("name", ["dtdn", "popease"])
def test_a_run_of_format_2_opens_whole_with_its_dial_and_its_curve(name):
    shutil.unpack_archive(ROOT / "tests" / "stored" / "format-2.tar.xz", filter="data")
    run = recbole_debias.load(f"format-2/{name}", use_gpu=False)
    assert run.evaluate() == pytest.approx(run.result["test_result"], abs=1e-3)
    assert run.evaluate("valid") == pytest.approx(run.result["best_valid_result"], abs=1e-3)
    # The run's own budget has stored prices. Another's are worked out again, and so move with the rounding.
    for budget, tolerance in ((0.05, 1e-4), (0.3, 0.05)):
        lists = recbole_debias.load(run.folder.path, use_gpu=False, accuracy_budget=budget).recommend(
            ["u1", "u2", "u3"], 3
        )
        expected = pd.read_csv(f"format-2/{name}-{budget}.csv")
        assert np.allclose(lists["score"], expected["score"], atol=tolerance)
        assert budget != 0.05 or lists["item_id"].equals(expected["item_id"])


def test_a_newer_format_is_refused():
    Path("run").mkdir()
    Path("run/run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format version 99.*Upgrade"):
        recbole_debias.load("run")


def test_a_full_disk_keeps_the_last_checkpoint(monkeypatch, clicks):
    settings = QUICK | {"epochs": 4}
    interrupt(monkeypatch, "Vanilla", clicks, **settings)
    before = {path.name: path.read_bytes() for path in Path("run").glob("*.safetensors")}

    def fill_the_disk(tensors, path, metadata):
        Path(path).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Cannot write .*No space left"):
        patch.setattr("safetensors.torch.save_file", fill_the_disk)
        recbole_debias.run(output="run", resume=True)
    assert {path.name: path.read_bytes() for path in Path("run").glob("*safetensors*")} == before
    assert len(recbole_debias.run(output="run", resume=True)["history"]) == 4


def test_two_runs_in_one_second(monkeypatch, clicks):
    monkeypatch.setattr("time.strftime", lambda *args: "now")
    one, other = (recbole_debias.run("Vanilla", clicks, epochs=1, **QUICK)["output"] for _ in range(2))
    assert one != other
    with locked(Path("shared")), pytest.raises(InputError, match="Another run is writing"):
        recbole_debias.run("Vanilla", clicks, output="shared", **QUICK)


def test_a_nan_loss_names_its_term_and_keeps_the_best_weights(monkeypatch, clicks):
    losses = Vanilla.losses
    expected = recbole_debias.run("Vanilla", clicks, epochs=2, saved=False, **QUICK)["test_result"]
    monkeypatch.setattr(
        Vanilla,
        "losses",
        lambda self, batch: losses(self, batch) | {"odd": torch.tensor(np.nan if self.epoch == 2 else 0)},
    )
    with pytest.raises(InputError, match="'odd' became NaN or infinite in epoch 2.*are kept in run"):
        recbole_debias.run("Vanilla", clicks, output="run", **QUICK)
    assert recbole_debias.evaluate("run") == expected


@pytest.mark.parametrize("model", ["DTDN", "DICE", "MACR"])
def test_odd_data_trains(clicks, model):
    """A user with every item, items that are all equally popular, and a test user and item that training lacks."""
    ring = [(f"u{user}", f"i{(user + step) % 30}") for user in range(30) for step in range(5)]
    train = ring + [("all", item) for item in [*(f"i{n}" for n in range(30))]]
    valid = [(f"u{user}", f"i{(user + 5) % 30}") for user in range(30)]
    for name, unseen in (("a", []), ("b", [("new", "i1"), ("u1", "new")])):
        test = [(f"u{user}", f"i{(user + 6) % 30}") for user in range(30)] + unseen
        result = recbole_debias.run(model, write_parts(name, train=train, valid=valid, test=test), epochs=3, **QUICK)
        assert np.isfinite(list(result["test_result"].values())).all()
        assert result["test_result"]["recall@50"] == 1


def test_what_cannot_fit_is_refused_at_once_with_the_figure(clicks):
    many = pd.DataFrame({"user": np.arange(1_200_000) // 3, "item": np.arange(1_200_000) % 400_000})
    with pytest.raises(InputError, match=r"400,000 items needs [\d,.]+ GB"):
        recbole_debias.run("EASE", many)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("name", ["run", "tune", "compare"])
def test_resume_needs_something_to_resume(command, name):
    status, _, errors = command(name, "--model=Vanilla", "--resume", "--output=typo", "--epochs=1")
    assert (status, "to resume" in errors, list(Path().iterdir())) == (1, True, [])


@pytest.mark.parametrize("stage", ["measured", "refit"])
@pytest.mark.parametrize("kept_bytes", [0, 5000])
def test_a_spoilt_checkpoint_costs_time_and_nothing_else(monkeypatch, clicks, stage, kept_bytes):
    settings = QUICK | {"epochs": 3, "refit": True}
    interrupt(monkeypatch, "Vanilla", clicks, 1, stage, **settings)
    os.truncate(f"run/{stage}-checkpoint.safetensors", kept_bytes)
    recbole_debias.run(output="run", resume=True, threads=1, use_gpu=False)
    recbole_debias.run("Vanilla", clicks, output="straight", **settings)
    assert same_weights(weights("run", "refit"), weights("straight", "refit"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record["settings"].update(backbone="LightGCN"),
        lambda record: record.update(refit=True),
        lambda record: record.pop("checksum"),
        lambda record: (record.update(format_version=1), record.pop("checksum"), record.pop("identity")),
    ],
)
def test_an_edited_record_is_refused_but_its_layout_may_change(clicks, edit):
    result = recbole_debias.run("Vanilla", clicks, output="run", epochs=1, **QUICK)
    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(record, sort_keys=True))
    assert recbole_debias.evaluate("run") == result["test_result"]
    edit(record)
    Path("run/run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="damaged"):
        recbole_debias.evaluate("run")


def test_the_files_of_another_run_or_stage_are_refused(monkeypatch, clicks):
    settings = QUICK | {"epochs": 3, "refit": True}
    interrupt(monkeypatch, "Vanilla", clicks, learning_rate=0.1, **settings)
    shutil.move("run", "unfinished")
    interrupt(monkeypatch, "Vanilla", clicks, **settings)
    shutil.copy("unfinished/measured-checkpoint.safetensors", "run")
    with pytest.raises(InputError, match="checkpoint.safetensors is not the measured model of the run.*Remove it"):
        recbole_debias.run(output="run", resume=True)
    Path("run/measured-checkpoint.safetensors").unlink()
    recbole_debias.run(output="run", resume=True)

    other = recbole_debias.run(output="unfinished", resume=True)["output"]
    for source in (f"{other}/measured.safetensors", "run/refit.safetensors"):
        shutil.copy(source, "run/measured.safetensors")
        with pytest.raises(InputError, match="measured.safetensors is not the measured model of the run"):
            recbole_debias.evaluate("run")
    shutil.copy(f"{other}/result.json", "run")
    with pytest.raises(InputError, match="result.json is that of another run"):
        _ = recbole_debias.load("run").result


def test_an_unfinished_run_of_format_1_resumes_and_stays_in_it():
    shutil.unpack_archive(ROOT / "tests" / "stored" / "format-1-unfinished.tar.xz", filter="data")
    begun = read_tensors(Path("unfinished/measured-checkpoint.safetensors"))[1]["history"]
    result = recbole_debias.run(output="unfinished", resume=True, threads=1, use_gpu=False)
    assert len(result["history"]) == 4
    assert result["seconds"]["epochs"][:2] == [round(epoch["seconds"], 4) for epoch in begun]
    run = recbole_debias.load("unfinished")
    assert (run.result["format_version"], run.evaluate()) == (1, result["test_result"])


@pytest.mark.parametrize("stage", ["measured", "refit"])
def test_a_run_split_by_time_resumes_in_a_later_training(monkeypatch, stage):
    settings = QUICK | {"epochs": 3, "refit": True, "embedding_size": 8}
    interrupt(monkeypatch, "DTDN", shop(), at=1, stage=stage, **settings)
    resumed = recbole_debias.run(output="run", resume=True, threads=1, use_gpu=False)
    straight = recbole_debias.run("DTDN", shop(), output="straight", **settings)
    assert (resumed["test_result"], resumed["dial"]) == (straight["test_result"], straight["dial"])
    assert same_weights(weights("run", "refit"), weights("straight", "refit"))
