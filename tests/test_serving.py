import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, pairs, rows_of, shop, walks, write_parts

import recbole_debias
from recbole_debias import InputError, quick_start
from recbole_debias.data.rows import Part


@pytest.fixture(scope="module")
def folder(clicks_file, tmp_path_factory):
    return recbole_debias.run("DTDN", clicks_file, output=tmp_path_factory.mktemp("run"), epochs=6)["output"]


def group(ids):
    return [int(one[1:]) % 6 for one in ids]


def as_pairs(frame):
    return set(zip(frame["user_id"], frame["item_id"], strict=True))


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("DTDN", {}),
        ("DTDN", {"refit": True}),
        ("MACR", {"item_prior": "ease"}),
        ("PopEASE", {}),
        ("BPR", {}),
        ("DCRec", {}),
    ],
)
def test_recall_from_the_lists_is_the_recall_of_the_run(command, clicks, model, settings):
    data = clicks
    if model != "DCRec":  # With a user and an item that only the test part has.
        test = pd.concat([clicks[2::3], pd.DataFrame({"user_id": ["new", "u1"], "item_id": ["i0", "new"]})])
        data = write_parts("d", train=clicks[::3], valid=clicks[1::3], test=test)
    result = recbole_debias.run(model, data, output="run", epochs=1, **QUICK | settings)
    assert command("recommend", "run", "--exclude=train,valid", "--output=a.csv")[0] == 0
    listed, truth = as_pairs(pd.read_csv("a.csv")), pairs(recbole_debias.load("run").rows, Part.TEST)
    found = pd.DataFrame([(user, (user, item) in listed) for user, item in truth if user != "new"]).groupby(0).mean()
    assert found[1].mean() == pytest.approx(result["test_result"]["recall@20"], abs=5.1e-5)


def test_lists_leave_out_all_known_items_and_their_parts_add_up(command, folder, clicks):
    assert command("recommend", folder, "--top=5", "--output=a.csv")[0] == 0
    assert Path("a.csv").read_text().startswith("user_id,rank,item_id,score,")
    lists = pd.read_csv("a.csv")
    assert list(lists["rank"]) == [1, 2, 3, 4, 5] * 240
    assert not as_pairs(lists) & as_pairs(clicks)
    assert np.mean(np.equal(group(lists["user_id"]), group(lists["item_id"]))) > 0.9
    assert (lists.groupby("user_id")["score"].diff().dropna() <= 0).all()
    assert np.allclose(lists["interest"] + lists["conformity"] + lists["dial"], lists["score"], atol=1e-4)


def test_the_parts_of_a_score_with_the_item_prior(clicks):
    settings = {"item_prior": "ease", "ease_reg": 50, "ease_discount": 0.2, "epochs": 2} | QUICK
    lists = recbole_debias.load(recbole_debias.run("DICE", clicks, **settings)["output"]).recommend("u1", 999, "none")
    assert (lists["prior"].mean(), lists["prior"].std(ddof=0)) == pytest.approx((0, 1), abs=1e-3)


def test_a_disliked_item_is_known(clicks):
    disliked = pd.DataFrame({"user_id": "u0", "item_id": ["i1", "i2"], "rating": 1})
    run = recbole_debias.load(
        recbole_debias.run("Vanilla", pd.concat([clicks.assign(rating=5), disliked]), epochs=1)["output"]
    )
    assert len(run.recommend("u0", top=999)) == 120 - 12 - 2
    assert len(run.recommend("u0", top=999, exclude="train,valid,test")) == 120 - 12


def test_the_refit_model_serves_and_the_measured_one_is_scored(folder, clicks):
    run = recbole_debias.load(folder)
    assert (run.result["refit"], run.result["scores_of"]) == (True, "measured")
    assert run.model()[1].train.nnz == len(clicks) > run.model("measured")[1].train.nnz
    assert run.evaluate() == run.result["test_result"]
    assert run.recommend("u1").equals(run.recommend("u1", use="refit"))
    assert not run.recommend("u1").equals(run.recommend("u1", use="measured"))


def test_each_model_has_left_memory_when_the_next_begins(monkeypatch):
    build_trainer, models, alive = quick_start.build_trainer, [], []

    def watched(config, train):
        alive.append([model() is not None for model in models])
        trainer = build_trainer(config, train)
        models.append(weakref.ref(trainer.model))
        return trainer

    monkeypatch.setattr(quick_start, "build_trainer", watched)
    monkeypatch.setattr("recbole_debias.trainer.retraining.build_trainer", watched)
    recbole_debias.run("DTDN", shop(), epochs=1)
    assert alive == [[], [False], [False, False]]


@pytest.mark.parametrize("model", ["DTDN", "MACR", "PopEASE"])
def test_new_users_are_served_from_a_history_or_labelled(clicks, model):
    run = recbole_debias.load(recbole_debias.run(model, clicks, epochs=8)["output"])
    history = {"new": ["i2", "i8", "i14", "i20", "never seen"]}
    lists = run.recommend(["u1", "new", "nobody"], top=5, history=history).set_index("user_id")
    assert lists.groupby("user_id")["source"].first().to_dict() == {
        "u1": "model",
        "new": "history",
        "nobody": "fallback",
    }
    assert group(lists.loc["new", "item_id"]) == [2] * 5
    assert not set(lists.loc["new", "item_id"]) & set(history["new"])


def test_a_history_file_is_read_like_training_data(command, folder):
    Path("h.csv").write_text("User;Item;Rating\nnew;i3;5\nnew;i9;4\nnew;i15;1\n")
    status, output, _ = command("recommend", folder, "--history=h.csv", "--top=999")
    lines = [line.split(",") for line in output.splitlines()[1:]]
    assert (status, len(lines), group([lines[0][2]])) == (0, 117, [3])


def test_a_sequential_run_continues_a_given_history():
    settings = {"epochs": 6, "train_batch_size": 64, "cl_lambda": 0.1} | QUICK
    run = recbole_debias.load(recbole_debias.run("DCRec", walks(), **settings)["output"])
    lists = run.recommend(["a", "b", "c"], top=1, history={"a": ["i3", "i4", "i5"], "b": ["i20", "i21"]})
    assert list(lists["item_id"][:2]) == ["i6", "i22"]
    assert list(lists["source"]) == ["history", "history", "fallback"]


def test_csv_makes_formulas_text_and_says_so_while_parquet_and_python_are_exact(command, clicks, caplog):
    renamed = {
        "u0": "=1+1",
        "u1": "-5",
        "u2": "@ann",
        "u3": "<b>",
        "u4": "+1+cmd|' /c x'!A0",
        "u5": "@SUM(1)",
        "u6": 'a,"b"',
    }
    pd.DataFrame({"item": clicks["item_id"].unique(), "title": "-2+3"}).to_csv("titles.csv")
    recbole_debias.run("Vanilla", clicks.replace(renamed), output="run", epochs=1, item_file="titles.csv")
    for name in ("a.csv", "a.parquet"):
        assert command("recommend", "run", "--top=1", "--output", name)[0] == 0
    text, exact = pd.read_csv("a.csv", dtype=str), pd.read_parquet("a.parquet")
    assert set(text["user_id"]) >= {"'=1+1", "-5", "@ann", "<b>", "'+1+cmd|' /c x'!A0", "'@SUM(1)", 'a,"b"'}
    assert (set(text["title"]), set(exact["title"])) == ({"'-2+3"}, {"-2+3"})
    assert "243 cell(s) that a spreadsheet would run" in caplog.text
    assert set(exact["user_id"]) >= set(renamed.values())
    assert exact.equals(recbole_debias.load("run").recommend(top=1))


@pytest.mark.parametrize("model", ["DTDN", "MACR", "MultBiW", "CD2AN", "PD"])
def test_exported_vectors_give_the_ranking(command, clicks, model):
    recbole_debias.run(model, clicks, output="run", epochs=2)
    assert command("export", "run", "--output=vectors")[0] == 0
    users, items = (pd.read_parquet(f"vectors/{side}.parquet") for side in ("users", "items"))
    scores = pd.Series(np.stack(items["vector"]) @ users.set_index("user_id")["vector"]["u7"], items["item_id"])
    lists = recbole_debias.load("run").recommend("u7", top=10, exclude="none")
    assert np.allclose(scores[lists["item_id"]], lists["score"], atol=1e-5)
    assert np.allclose(scores.nlargest(10), lists["score"], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "settings"),
    [("PopEASE", {}), ("PDA", {"predict_method": "PDA"}), ("DCRec", {})],
)
def test_export_says_when_there_are_no_vectors(command, clicks, model, settings):
    recbole_debias.run(model, clicks, output="run", epochs=1, **QUICK | settings)
    status, _, errors = command("export", "run", "--output=vectors")
    assert (status, "does not rank by an inner product" in errors, Path("vectors").exists()) == (1, True, False)


def test_evaluate_may_change_the_scoring_but_not_the_model(command, folder):
    status, output, _ = command("evaluate", folder, "--part=valid", "--metrics=MRR", "--topk=3")
    assert (status, "mrr" in output, "@3" in output) == (0, True, True)
    assert recbole_debias.evaluate(folder, interference_weight=0) != recbole_debias.evaluate(folder)
    for change in ({"embedding_size": 8}, {"eval_args": {"cap": 0.5}}):
        with pytest.raises(InputError, match="fixed once a run is trained"):
            recbole_debias.evaluate(folder, **change)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--top=0", "'top'"),
        ("--exclude=trian", "Did you mean 'train'"),
        ("--output=a.xlsx", ".parquet"),
        ("--use=best", "'use'"),
    ],
)
def test_a_bad_request(command, folder, word, message):
    status, _, errors = command("recommend", folder, word)
    assert (status, message in errors) == (1, True)


def test_lists_never_replace_the_data(command, folder, clicks_file):
    before = clicks_file.read_bytes()
    assert command("recommend", folder, "--output", clicks_file)[0] == 1
    assert clicks_file.read_bytes() == before


def test_a_written_split_reads_back_as_the_same_split(command, clicks_file):
    how = "--eval_args={split: {DICE: [0.6, 0.1, 0.1, 0.2]}}"
    assert command("split", clicks_file, "--output=out/parts", how)[0] == 0
    assert sorted(path.name for path in Path("out/parts").iterdir()) == [
        f"parts.{n}.inter" for n in ("test", "train", "valid")
    ]
    assert (
        rows_of("parts", data_path="out").fingerprint()
        == rows_of(clicks_file, eval_args=how.partition("=")[2]).fingerprint()
    )
    assert command("split", clicks_file, "--output=out/parts")[0] == 1
