"""Updating a run with newer data."""

import hashlib
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import DAY, QUICK, ROOT, START, planted, same_weights, shop, walks
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.quick_start import load_data_and_model
from recbole.utils import InputType

import recbole_debias
from recbole_debias import InputError
from recbole_debias.data.rows import PADDING, Rows
from recbole_debias.nightly.changes import Changes
from recbole_debias.nightly.id_axes import Axis
from recbole_debias.nightly.warm_start import WarmStart
from recbole_debias.storage import read_tensors
from recbole_debias.trainer import Trainer

REFIT = QUICK | {"refit": True}
HERE = {"threads": 1, "use_gpu": False}
ORDERS = shop()
ORDERS.loc[ORDERS.index[-3:], "item_id"] = "a novelty"
EARLIER_ORDERS = ORDERS[ORDERS["timestamp"] < ORDERS["timestamp"].max() - DAY]


def top_ten(folder):
    return recbole_debias.load(folder, **HERE).recommend(top=10).groupby("user_id")["item_id"].agg(set)


def changed_share(before, after):
    return 1 - np.mean([len(before[user] & after[user]) / 10 for user in before.index.intersection(after.index)])


def contents(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in Path(folder).rglob("*") if path.is_file()}


def with_other_ids(events):
    """A user and an item have gone, and one of each has come whose id sorts first, so the counts of ids stay."""
    newcomers = pd.DataFrame({"user_id": "a-user", "item_id": ["i0", "i6", "i12", "an-item"], "timestamp": range(4)})
    return pd.concat([events[(events["user_id"] != "u99") & (events["item_id"] != "i59")], newcomers])


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    """DTDN with its prior and its dial, split by time."""
    folder = tmp_path_factory.mktemp("nightly") / "monday"
    recbole_debias.run("DTDN", EARLIER_ORDERS, output=folder, epochs=4, item_prior="ease", backbone="MF", **REFIT)
    return folder


@pytest.fixture(scope="module")
def tuesday(monday):
    """Its update, made from a copy that is then removed."""
    copy = shutil.copytree(monday, monday.with_name("copy"))
    recbole_debias.update(copy, ORDERS, monday.with_name("tuesday"), **HERE)
    assert list(contents(copy).values()) == [contents(monday)[monday / path.name] for path in contents(copy)]
    shutil.rmtree(copy)
    return monday.with_name("tuesday")


def rows_of_pairs(*pairs):
    users, items = ([PADDING, *sorted(set(side))] for side in zip(*pairs, strict=True))
    user, item = np.array(sorted((users.index(u), items.index(i)) for u, i in pairs), np.int32).T
    return Rows(user, item, np.zeros(len(user), np.int8), np.ones(len(user), bool), users, items)


def test_weights_follow_their_ids_and_move_as_far_as_their_likes_changed():
    stay = [(f"m{user:02}", item) for user in range(49) for item in "xy"]
    earlier, newer = rows_of_pairs(*stay, ("m00", "gone")), rows_of_pairs(*stay, ("m00", "z"))
    changes = Changes.between(earlier, newer)
    assert changes.as_plain()["items"] == changes.as_plain()["likes"] == {"added": 1, "removed": 1}
    # One has no place for the padding, and the other ends in a mask token.
    model = torch.nn.ParameterDict({"bias": torch.zeros(3), "table": torch.zeros(5), "users": torch.zeros(50, 2)})
    before = {"bias": torch.tensor([9.0, 1, 2]), "table": torch.tensor([5.0, 9, 1, 2, 7]), "users": torch.ones(50, 2)}
    axes = {"bias": [Axis.ITEMS], "table": [Axis.ITEMS], "users": [Axis.USERS, Axis.FIXED]}
    start = WarmStart(model, axes, before, changes, epochs=5)
    start.before_training(model)
    assert model["bias"].tolist() == pytest.approx([0.3, 0.6, 0])
    for weights in model.values():
        torch.nn.init.constant_(weights, 11)
    start.after_training(model)
    # Two likes of a hundred changed, so a weight goes a fifth of the way; those of z and of m00 go all of it.
    assert model["bias"].tolist() == pytest.approx([3, 3.8, 11])
    assert model["table"].tolist() == pytest.approx([6.2, 3, 3.8, 11, 7.8])
    assert model["users"][1:3].flatten().tolist() == pytest.approx([11, 11, 3, 3])


def test_a_night_changes_few_entries_and_keeps_the_choices(monday, tuesday):
    assert 0 < changed_share(top_ten(monday), top_ten(tuesday)) < 0.2
    (before, _), (after, rows) = (recbole_debias.load(folder).model() for folder in (monday, tuesday))
    assert (after.choices, after.dial_curves) == (before.choices, before.dial_curves)
    assert rows.train.nnz == len(ORDERS.drop_duplicates(["user_id", "item_id"]))


def test_an_update_serves_and_exports_its_own_ids(tuesday):
    run = recbole_debias.load(tuesday)
    lists = run.recommend()
    assert set(lists["user_id"]) == set(ORDERS["user_id"])
    assert lists.merge(ORDERS).empty
    assert set(run.export("vectors").item_ids) == set(ORDERS["item_id"]) > set(EARLIER_ORDERS["item_id"])
    assert not recbole_debias.load(tuesday, accuracy_budget=0.4).recommend().equals(lists)
    assert run.recommend(["a stranger"])["source"].eq("fallback").all()


def test_its_scores_are_the_earlier_runs_and_say_so(monday, tuesday, caplog):
    first, result = recbole_debias.load(monday).result, recbole_debias.load(tuesday).result
    assert (result["scores_of"], result["test_result"]) == ("earlier run", first["test_result"])
    assert "not measured again" in result["conclusion"][0]
    assert recbole_debias.evaluate(tuesday) == first["test_result"]
    assert "not measured again" in caplog.text
    measured = (recbole_debias.load(folder).recommend(use="measured") for folder in (monday, tuesday))
    pd.testing.assert_frame_equal(*measured)


def test_its_report_says_whose_scores_it_shows(tuesday, no_figures):
    page = recbole_debias.report(tuesday, "report")
    assert "was not measured again" in Path(page).read_text("utf-8")


def test_recboles_loader_gets_the_measured_model_with_its_own_rows(monday, tuesday):
    _, model, dataset, *_ = load_data_and_model(str(tuesday))
    assert dataset.item_num == model.n_items == recbole_debias.load(monday).rows.shape[1]


def test_without_new_rows_nothing_changes(tuesday):
    result = recbole_debias.update(tuesday, ORDERS.sample(frac=1, random_state=0), "wednesday", **HERE)
    assert (result["update"]["number"], result["seconds"]["epochs"]) == (2, [])
    pd.testing.assert_frame_equal(*(recbole_debias.load(folder).recommend() for folder in (tuesday, "wednesday")))


def test_a_chain_of_nights_is_as_accurate_as_a_new_run():
    """Users' tastes explain only some of their clicks, so a model that trained on and on would learn the rest."""
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"user_id": rng.integers(240, size=1200), "item_id": rng.integers(120, size=1200)})
    noise = pd.DataFrame({"user_id": "u" + noise["user_id"].astype(str), "item_id": "i" + noise["item_id"].astype(str)})
    clicks = planted().drop(columns="timestamp").sample(frac=1, random_state=0)
    future, past = clicks[:700], pd.concat([clicks[700:], noise]).sample(frac=1, random_state=0)

    def hits(folder):
        return len(recbole_debias.load(folder).recommend(top=10).merge(future))

    settings = REFIT | {"epochs": 8, "steps_per_epoch": 20, "learning_rate": 0.02, "embedding_size": 32}
    recbole_debias.run("Vanilla", past[:-400], output="night-0", **settings)
    for night in range(1, 11):
        recbole_debias.update(f"night-{night - 1}", past[: len(past) - 400 + 40 * night], f"night-{night}", **HERE)
    recbole_debias.run("Vanilla", past, output="new", **settings)
    assert hits("night-10") > max(0.95 * hits("new"), hits("night-0"))


class Joined(GeneralRecommender):
    """Written in RecBole's manner, with items before users in one table."""

    input_type = InputType.PAIRWISE

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.table = torch.nn.Parameter(torch.randn(self.n_items + self.n_users, 4))

    def predict(self, interaction):
        return (self.table[interaction[self.ITEM_ID]] * self.table[interaction[self.USER_ID] + self.n_items]).sum(1)

    def calculate_loss(self, interaction):
        return -self.predict(interaction).mean()


class Outside(recbole_debias.EmbeddingModel):
    def losses(self, batch):
        return torch.nn.functional.softplus(-batch.margins()).mean()


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("MultBiW", {"embedding_size": 61}),  # As many as the items with their padding.
        ("PopEASE", {"dial": False}),
        ("DCRec", {"hidden_size": 16, "inner_size": 16, "steps_per_epoch": 5}),
        (Outside, {"backbone": "LightGCN"}),
        ("MultiVAE", {"mlp_hidden_size": [16], "latent_dimension": 8}),
        ("BERT4Rec", {"n_layers": 1, "hidden_size": 16, "inner_size": 16}),
    ],
)
def test_each_kind_of_model_keeps_its_lists_when_the_ids_shift(model, settings):
    events = walks()
    recbole_debias.run(model, events, output="before", epochs=2, MAX_ITEM_LIST_LENGTH=5, **REFIT | settings)
    recbole_debias.update("before", with_other_ids(events), "after", **HERE)
    after = top_ten("after")
    assert "a-user" in after and "u99" not in after
    assert changed_share(top_ten("before"), after) < 0.4  # Unrelated lists have 0.8.


def test_weights_of_an_unknown_layout_are_trained_anew(caplog):
    recbole_debias.run(Joined, walks(), output="before", epochs=2, eval_step=2, **REFIT)
    result = recbole_debias.update("before", with_other_ids(walks()), "after", **HERE)
    assert "from random weights" in caplog.text and "'table' holds both users and items" in caplog.text
    assert len(result["seconds"]["epochs"]) == 2


def test_an_outside_model_is_named_again(forget_outsiders):
    recbole_debias.run(Outside, walks(), output="before", epochs=1, **QUICK)  # With no refit model.
    forget_outsiders()
    with pytest.raises(InputError, match="repeat --model"):
        recbole_debias.update("before", walks(), "after")
    result = recbole_debias.update("before", walks(), "after", model=Outside, **HERE)
    assert result["update"]["likes"]["added"] == result["split"]["test"]["rows"]


def test_a_run_of_format_1_is_updated():
    stored = recbole_debias.load(ROOT / "tests" / "stored" / "format-1", **HERE)
    rows = stored.rows
    likes = pd.DataFrame({"user_id": np.array(rows.user_ids)[rows.user], "item_id": np.array(rows.item_ids)[rows.item]})
    recbole_debias.update(stored.folder.path, likes, "same", **HERE)
    pd.testing.assert_frame_equal(recbole_debias.load("same").recommend(), stored.recommend(), atol=1e-5)
    recbole_debias.update("same", pd.concat([likes, likes[:3].assign(user_id="new")]), "more", **HERE)
    assert recbole_debias.load("more").recommend(["new"])["source"].eq("model").all()
    assert recbole_debias.load("more/measured").evaluate() == stored.evaluate()


def test_an_interrupted_update_resumes_exactly(monday, tuesday, monkeypatch):
    end_epoch = Trainer._end_epoch

    def interrupted(trainer):
        end_epoch(trainer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_end_epoch", interrupted)
        recbole_debias.update(monday, ORDERS, "halves", **HERE)
    with pytest.raises(InputError, match="has not finished"):
        recbole_debias.update("halves", ORDERS, "next")
    with pytest.raises(InputError, match="begun by another command"):
        recbole_debias.run(output="halves", resume=True)
    recbole_debias.update(monday, ORDERS, "halves", resume=True, **HERE)
    assert same_weights(*(read_tensors(Path(folder, "refit.safetensors"))[0] for folder in ("halves", tuesday)))


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (ORDERS[-3000:], {}, "Give the whole history"),
        (ORDERS.drop(columns="timestamp"), {}, "has no times"),
        (ORDERS.assign(timestamp=ORDERS["timestamp"] * 1000), {}, "another unit"),
        (ORDERS, {"embedding_size": 32}, "keeps the earlier run's 'embedding_size', 64"),
        (ORDERS, {"refit": False}, "'refit'"),
        (ORDERS, {"model": "DICE"}, "a run of DTDN, not of DICE"),
    ],
)
def test_what_the_choices_do_not_hold_for_is_refused(monday, data, settings, message):
    with pytest.raises(InputError, match=message):
        recbole_debias.update(monday, data, "new", **settings)
    assert not Path("new").exists()


def test_old_rows_may_drop_out_even_past_the_dates_of_the_split():
    by_dates = {"split": {"TS": ["2024-01-20", "2024-02-20"]}}
    recbole_debias.run("PopEASE", ORDERS, output="before", eval_args=by_dates, dial=False, **REFIT)
    window = ORDERS[ORDERS["timestamp"] > START + 25 * DAY]
    result = recbole_debias.update("before", window, "after", eval_args={"split": "auto"}, **HERE)
    assert result["update"]["items"] == {
        "added": 0,
        "removed": ORDERS["item_id"].nunique() - window["item_id"].nunique(),
    }


@pytest.mark.parametrize("model", ["PopEASE", "DTDN"])
@pytest.mark.parametrize("grows", [True, False])
def test_item_links_keep_the_form_that_their_lambda_was_chosen_for(monkeypatch, model, grows):
    fewer, more = walks(), pd.concat([walks(), walks()[:1].assign(item_id="one more")])
    monkeypatch.setattr("recbole_debias.model.parts.item_links.MOST_DENSE_ITEMS", fewer["item_id"].nunique() + 1)
    earlier, newer = (fewer, more) if grows else (more, fewer)
    prior = {"item_prior": "ease", "prior_weight": 1} if model == "DTDN" else {}
    recbole_debias.run(model, earlier, output="before", epochs=1, dial=False, ease_reg=50, **REFIT | prior)
    recbole_debias.update("before", newer, "after", **HERE)
    for folder in ("before", "after"):
        assert ("other/links/matrix" in read_tensors(Path(folder, "refit.safetensors"))[0]) == grows


def test_the_measured_weights_are_shared_and_not_copied(monday):
    recbole_debias.update(monday, EARLIER_ORDERS, monday.with_name("again"), **HERE)
    assert (monday / "measured.safetensors").samefile(monday.with_name("again") / "measured" / "measured.safetensors")


def test_ids_that_were_exported_as_floats_are_the_same_ids():
    numbers = walks().assign(user_id=lambda frame: frame["user_id"].str[1:].astype(int))
    numbers.astype({"user_id": float}).to_csv("floats.csv", index=False)
    recbole_debias.run("Vanilla", numbers, output="before", epochs=1, **REFIT)
    result = recbole_debias.update("before", "floats.csv", "after", **HERE)
    assert result["update"]["likes"] == {"added": 0, "removed": 0}
    assert top_ten("after").rename(lambda user: user.removesuffix(".0")).to_dict() == top_ten("before").to_dict()


def test_an_export_that_has_lost_its_ratings_or_a_stock_file_that_has_gone_is_refused():
    ratings = planted().assign(rating=lambda frame: np.resize([5, 5, 1], len(frame)))
    Path("sold-out.csv").write_text("item_id\ni0\n")
    recbole_debias.run("PopEASE", ratings, output="before", dial=False, blocked="sold-out.csv", **REFIT)
    with pytest.raises(InputError, match="Has it lost the ratings"):
        recbole_debias.update("before", ratings.drop(columns="rating"), "after")
    Path("sold-out.csv").unlink()
    with pytest.raises(InputError, match="was given --blocked=sold-out.csv, which an update reads again"):
        recbole_debias.update("before", ratings, "after")
    recbole_debias.update("before", ratings, "after", blocked=None, **HERE)
    assert "i0" in set(recbole_debias.load("after").recommend()["item_id"])


def test_no_run_is_written_over(monday):
    shutil.copytree(monday, "runs/measured")
    before = contents("runs")
    refusals = {"runs/measured": "never overwritten", "runs/measured/new": "inside the earlier", "runs": "holds a run"}
    for output, message in refusals.items():
        with pytest.raises(InputError, match=message):
            recbole_debias.update("runs/measured", ORDERS, output, overwrite=True)
    assert contents("runs") == before


def test_the_manuals_commands_run_and_take_tonights_stock(command):
    planted()[:-20].to_csv("orders.csv", index=False)
    Path("sold-out.csv").write_text("item_id\ni0\n")
    page = (ROOT / "docs" / "nightly.md").read_text("utf-8")
    first, *others = (shlex.split(line) for line in re.findall(r"(?m)^recbole-debias (.*)", page))
    assert command(*first, "--epochs=1", "--threads=1")[0] == 0
    planted().to_csv("orders.csv", index=False)
    outcomes = [command(*words, "--threads=1") for words in others]
    assert [status for status, _, _ in outcomes] == [0] * len(others)
    assert "not measured again" in outcomes[0][1]
    assert "i0" not in set(pd.read_csv("lists.csv")["item_id"])
