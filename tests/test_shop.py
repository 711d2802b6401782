"""Lists for a shop: limits on items, categories, new users, similar items, and one request at a time."""

import pickle
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import DAY, QUICK, ROOT, START, pairs, shop, walks
from pandas.testing import assert_frame_equal
from recbole.data.interaction import Interaction

import recbole_debias
from recbole_debias import InputError
from recbole_debias.data.queries import Histories
from recbole_debias.data.rows import Part
from recbole_debias.ranking.dial import Setting
from recbole_debias.ranking.prices import ExposurePrices

PRIOR = {"item_prior": "ease", "ease_reg": 50, "ease_discount": 0.2, "prior_weight": 1}
ITEMS = [f"i{number}" for number in range(400)]
GENRES = ["Action|Comedy", "comedy", "Drama | Dark Comedy", ""]
USERS, HISTORY = ["u1", "u2", "new", "nobody"], {"new": ["i3", "i8"]}


def ids_where(condition):
    return {item for number, item in enumerate(ITEMS) if condition(number)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run that is split by time and refit, with a priced dial and an item file."""
    place = tmp_path_factory.mktemp("shop")
    items = pd.DataFrame({"item_id": ITEMS, "Genres": GENRES * 100, "Shoe size": ["3", "3,5"] * 200})
    items.assign(tags=["['red', 'Wool']", "['blue']"] * 200).to_csv(place / "items.csv", index=False)
    settings = QUICK | PRIOR | {"refit": True, "accuracy_budget": 0.3, "item_file": place / "items.csv"}
    return recbole_debias.run("DTDN", shop(), output=place / "run", epochs=3, **settings)["output"]


@pytest.fixture(scope="module")
def run(folder):
    return recbole_debias.load(folder)


@pytest.mark.parametrize(
    ("limits", "allowed"),
    [
        ({"candidates": ITEMS[:60]}, ids_where(lambda n: n < 60)),
        ({"blocked": pd.DataFrame({"product_id": ITEMS[:300]})}, ids_where(lambda n: n >= 300)),
        ({"candidates": set(ITEMS[:90]), "blocked": iter(ITEMS[:30])}, ids_where(lambda n: 30 <= n < 90)),
        ({"blocked": []}, set(ITEMS)),
        ({"where": {"genres": "COMEDY"}}, ids_where(lambda n: n % 4 < 2)),
        ({"where": {"Genres": ["action", "dark comedy"]}}, ids_where(lambda n: n % 2 == 0)),
        ({"where": ["genres=Action", "Genres=Drama"]}, ids_where(lambda n: n % 2 == 0)),
        ({"where": {"genres": "comedy", "shoe_size": 3}}, ids_where(lambda n: n % 4 == 0)),
        ({"where": "tags=wool", "blocked": ITEMS[:200]}, ids_where(lambda n: n >= 200 and n % 2 == 0)),
    ],
)
def test_a_limited_list_is_the_best_of_what_is_allowed_and_is_full(run, limits, allowed):
    whole = run.recommend(USERS, 999, history=HISTORY)
    expected = whole[whole["item_id"].isin(allowed)].groupby("user_id").head(10).reset_index(drop=True)
    lists = run.recommend(USERS, 10, history=HISTORY, **limits)
    assert_frame_equal(lists, expected.assign(rank=list(range(1, 11)) * 4))


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"where": {"genre": "Drama"}}, "no column 'genre'. Did you mean 'Genres'"),
        ({"where": {"genres": "Dram"}}, "'Dram' in the column 'Genres'. Did you mean 'drama'"),
        ({"where": {"genres": []}}, "no value"),
        ({"where": "Drama"}, "COLUMN=VALUE"),
        ({"where": 3.5}, "COLUMN=VALUE"),
        ({"candidates": []}, "No item is left"),
        ({"candidates": ["i1"], "where": "genres=Drama"}, "No item is left"),
        ({"blocked": "i1"}, "i1"),
        ({"blocked": 7}, "a list of ids"),
    ],
)
def test_a_bad_limit(run, limits, message):
    with pytest.raises(InputError, match=message):
        run.recommend("u1", **limits)


def test_another_item_file_may_hold_recboles_lists(folder):
    Path("a.item").write_text("item_id:token\ttitle:token_seq\tclass:token_seq\ni1\tA b\tWar Drama\ni2\tC d\tWar\n")
    lists = recbole_debias.load(folder, item_file="a.item").recommend("nobody", where="class=drama")
    assert list(lists["title"]) == ["A b"]


def test_unknown_ids_and_values_are_counted_and_said(run, caplog):
    run.recommend("u1", blocked=["i1", "gone", "lost"], where={"genres": ["Drama", "Opera"]})
    assert set(run.similar(["i1", "gone"])["item_id"]) == {"i1"}
    assert "2 of the 3 ids in 'blocked' are not items of the run, such as 'gone'" in caplog.text
    assert "No item of the run has 'Opera'" in caplog.text
    assert "1 of the 2 item(s) asked for, such as 'gone'" in caplog.text
    with pytest.raises(InputError, match="knows no like"):
        run.similar("gone")


def test_every_command_takes_limits(command, folder):
    pd.DataFrame({"item_id": ITEMS[:200]}).to_csv("stock.csv", index=False)
    Path("never.csv").write_text("sku\n" + "\n".join(ITEMS[:100]))
    limits, allowed = ["--candidates=stock.csv", "--blocked=never.csv"], set(ITEMS[100:200])
    assert command("recommend", folder, *limits, "--top=5", "--output=a.csv")[0] == 0
    assert command("similar", folder, *limits, "--items=i1,i2", "--where", "genres=Drama", "--output=b.csv")[0] == 0
    assert command("export", folder, *limits, "--output=vectors")[0] == 0
    lists, alike = pd.read_csv("a.csv"), pd.read_csv("b.csv")
    assert len(lists) == 5 * 500 and set(lists["item_id"]) <= allowed
    assert list(alike) == ["item_id", "rank", "similar_item_id", "score"]
    assert len(alike) == 20 and set(alike["similar_item_id"]) <= allowed & ids_where(lambda n: n % 4 == 2)
    assert set(pd.read_parquet("vectors/items.parquet")["item_id"]) <= allowed
    limited = recbole_debias.load(folder, candidates=pd.read_csv("stock.csv"), blocked=iter(ITEMS[:100]))
    assert {limited.rows.item_ids[item] for item in limited.lists().items.ravel()} <= allowed
    assert command("similar", folder, "--output=b.csv")[0] == 0
    assert command("similar", folder, "--output=a.csv")[0] == 1
    assert command("recommend", folder, "--blocked=a.csv", "--output=a.csv")[0] == 1


@pytest.mark.parametrize("model", ["PopEASE", "Vanilla"])
def test_stock_that_comes_back_is_listed_again(model):
    recbole_debias.run(model, shop(), output="run", epochs=1, blocked=ITEMS[:200], **QUICK)

    def listed(**limits):
        return set(recbole_debias.load("run", **limits).recommend(["u1", "nobody"], 999, "none")["item_id"])

    known = set(recbole_debias.load("run").similar(top=1)["item_id"])
    assert listed() == known - set(ITEMS[:200])
    assert listed(blocked=ITEMS[:10]) == known - set(ITEMS[:10])
    assert listed(blocked=None) == known
    assert listed(candidates=ITEMS[:300]) == known & set(ITEMS[200:300])
    with pytest.raises(InputError, match="no item file"):
        recbole_debias.load("run").recommend("u1", where="genres=Drama")


def test_a_new_user_gets_what_is_liked_now_and_not_the_old_bestseller():
    old = pd.DataFrame({"user_id": [f"u{n}" for n in range(400)], "item_id": "old", "timestamp": START})
    new = old[:150].assign(item_id="rising", timestamp=START + 100 * DAY)
    settings = QUICK | {"refit": True, "accuracy_budget": 0}
    run = recbole_debias.load(recbole_debias.run("PopEASE", pd.concat([old, shop(), new]), **settings)["output"])
    lists = run.recommend("nobody")
    assert (lists["item_id"][0], lists["score"][0]) == ("rising", pytest.approx(150))
    assert "old" not in set(lists["item_id"])


def test_a_new_users_counts_pay_the_dials_price(folder, run):
    free = recbole_debias.load(folder, accuracy_budget=0)
    priced, counts = (one.recommend("nobody", 999).set_index("item_id")["score"] for one in (run, free))
    shown = run.recommend()["item_id"].value_counts().reindex(counts.index, fill_value=0)
    kept = priced[counts.index] / counts
    assert kept.max() <= 1 + 1e-5 and kept.corr(shown, method="spearman") < -0.9
    assert list(priced.index[:20]) != list(counts.index[:20])


def test_new_users_are_tested_and_predicted_on_what_they_are_served():
    orders = shop()
    orders.loc[orders.index[-600::3], "user_id"] = [f"late{n % 40}" for n in range(200)]
    result = recbole_debias.run("PopEASE", orders, accuracy_budget=0.3, **QUICK)
    run = recbole_debias.load(result["output"])
    lists = run.recommend("late0", exclude="train,valid")
    liked = pd.DataFrame([pair for pair in pairs(run.rows, Part.TEST) if pair[0].startswith("late")])
    recall = liked[1].isin(lists["item_id"]).groupby(liked[0]).mean().mean()
    assert result["new_users"]["count"] == 40
    assert result["new_users"]["test_result"]["recall@20"] == pytest.approx(recall, abs=5.1e-5)
    predicted = run.model()[0].full_sort_predict(Interaction({"user_id": torch.tensor([0])}))
    assert np.allclose(predicted.topk(20).values, lists["score"])


def test_a_run_of_format_1_still_gives_new_users_the_bestsellers():
    run = recbole_debias.load(shutil.copytree(ROOT / "tests/stored/format-1", "run"), use_gpu=False)
    assert list(run.recommend("nobody", 5)["score"]) == sorted(run.model()[1].popularity)[:-6:-1]


def test_a_run_that_was_not_refit_says_so_once(run, clicks, caplog):
    run.recommend("u1")
    assert "not refit" not in caplog.text
    measured_only = recbole_debias.load(recbole_debias.run("PopEASE", clicks, **QUICK)["output"])
    for user in ("u1", "u2"):
        measured_only.recommend(user)
    measured_only.similar("i1")
    assert caplog.text.count("was not refit") == 1


@pytest.mark.parametrize(
    ("model", "settings"),
    [("DTDN", {}), ("MACR", {}), ("DICE", PRIOR), ("PopEASE", {}), ("ItemKNN", {}), ("ADMMSLIM", {"k": 5})],
)
def test_similar_items_are_of_the_same_group_and_single_requests_equal_the_batch(clicks, model, settings):
    epochs = {"epochs": 8, "stopping_step": 8, "valid_metric": "NDCG@20"}
    run = recbole_debias.load(recbole_debias.run(model, clicks, **QUICK | epochs | settings)["output"])
    alike = run.similar(top=5)
    asked, found = (alike[column].str[1:].astype(int) for column in ("item_id", "similar_item_id"))
    assert len(alike) == 5 * 120 and (asked != found).all() and (asked % 6 == found % 6).mean() > 0.9
    assert_frame_equal(run.similar("i0", 5), alike[:5], atol=1e-3)
    assert_frame_equal(run.recommend("u0", 5), run.recommend(top=5)[:5], atol=1e-3)
    assert run.recommend("u0", 999).equals(run.recommend("u0", 999))


@pytest.mark.parametrize(("model", "settings"), [("DCRec", {"cl_lambda": 0.1}), ("GRU4Rec", {"learning_rate": 0.01})])
def test_a_sequential_models_similar_item_is_the_next_one(model, settings):
    run = recbole_debias.load(
        recbole_debias.run(model, walks(), epochs=6, train_batch_size=64, **QUICK | settings)["output"]
    )
    assert list(run.similar(["i5", "i21"], top=1)["similar_item_id"]) == ["i6", "i22"]
    assert_frame_equal(run.recommend("u0", 3), run.recommend(top=3)[:3], atol=1e-4)


def test_a_model_with_the_same_scores_for_all_has_no_similar_items(command, clicks):
    recbole_debias.run("Pop", clicks, output="run", **QUICK)
    status, _, errors = command("similar", "run", "--items=i1")
    assert (status, "cannot tell which items are alike" in errors) == (1, True)


def test_each_user_alone_gets_the_list_of_the_batch(run):
    batch = run.recommend()
    assert_frame_equal(pd.concat(map(run.recommend, batch["user_id"].unique()), ignore_index=True), batch, atol=1e-5)
    assert_frame_equal(next(run.stream(USERS, history=HISTORY)).to_pandas(), run.recommend(USERS, history=HISTORY))


@pytest.mark.parametrize("model", ["Vanilla", "DCRec"])
def test_a_request_makes_no_array_over_all_users_or_rows(model):
    users = 30_000
    settings = QUICK | {"epochs": 1, "valid_users": 100, "dial": False}
    settings |= {"hidden_size": 8, "inner_size": 8, "n_layers": 1} if model == "DCRec" else {"embedding_size": 4}
    run = recbole_debias.load(recbole_debias.run(model, walks(users, length=4), **settings)["output"])

    def ask():
        run.recommend(["u1", "u2", "nobody"], 3, history={"u2": ["i3"]}, blocked=["i4"])

    ask()
    tracemalloc.start()
    ask()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * users  # In bytes.


def test_a_run_that_has_served_can_be_sent_to_another_process(run):
    lists, alike = run.recommend("u1"), run.similar("i1")
    copy = pickle.loads(pickle.dumps(run))
    assert copy.recommend("u1").equals(lists) and copy.similar("i1").equals(alike)


def test_an_update_takes_limits_and_its_measured_model_keeps_its_own_ids(folder):
    later = pd.DataFrame({"user_id": ["a", "u1"], "item_id": "fresh", "timestamp": START + 101 * DAY})
    recbole_debias.update(folder, pd.concat([shop(), later]), output="next", threads=1)
    updated, first = (recbole_debias.load(one, blocked=ITEMS[:100]) for one in ("next", folder))
    listed = set(updated.recommend(["u2", "nobody"], 999, "none")["item_id"])
    assert "fresh" in listed and not listed & set(ITEMS[:100])
    limits = {"use": "measured", "where": "genres=Drama"}
    assert updated.recommend(USERS, **limits).equals(first.recommend(USERS, **limits))
    assert updated.similar("i1", **limits).equals(first.similar("i1", **limits))


def test_a_history_is_followed_by_later_likes_and_a_repeat_moves_to_its_end():
    stored = Histories.of_events(np.array([0, 0, 0, 2]), np.array([5, 3, 4, 9]), n_users=3)
    joined = stored.take(np.array([2, 1, 0])).followed_by(np.array([2, 1, 2]), np.array([5, 7, 1]))
    assert [list(one) for one in np.split(joined.items, joined.starts[1:-1])] == [[9], [7], [3, 4, 5, 1]]


def test_the_cost_of_the_prior_is_measured_once(folder, monkeypatch, caplog):
    run = recbole_debias.load(folder)
    run.vectors()
    monkeypatch.delattr("recbole_debias.serving.vectors.rank")
    run.vectors()
    assert caplog.text.count("The vectors leave out the item prior") == 2


@pytest.mark.parametrize("written", ["{}", "{}.0", "{:04}"])
def test_a_request_finds_an_id_that_another_tool_has_respelled(clicks, written):
    def spelled(number):
        return written.format(number)

    numbered = clicks.assign(**{name: clicks[name].str[1:].astype(int).map(spelled) for name in ("user_id", "item_id")})
    run = recbole_debias.load(recbole_debias.run("PopEASE", numbered, dial=False, **QUICK)["output"])
    first, *others = run.recommend(spelled(7), 4)["item_id"]
    for item in (float(first), int(float(first))):
        assert run.recommend(spelled(7), 3, blocked=[item])["item_id"].tolist() == others
        assert run.recommend(spelled(7), candidates=[item])["item_id"].tolist() == [first]
        assert_frame_equal(run.similar(item), run.similar(first))
        assert_frame_equal(*(run.recommend(history={"new": [one]}) for one in (item, first)))
    sources = [run.recommend(user, 1)["source"].item() for user in (7, 7.0)]
    assert sources == ["fallback" if written == "{:04}" else "model"] * 2
    if written != "{:04}":
        assert run.recommend([7.0], 1, history={7: [first]})["source"].item() == "history"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"users": pd.DataFrame({"user_id": ["u1"]})}, "Give one column"),
        ({"history": ["i1", "i2"]}, "'history' takes a mapping"),
        ({"exclude": False}, "Bad value 'False' for 'exclude'"),
    ],
)
def test_an_argument_of_the_wrong_kind(run, arguments, message):
    with pytest.raises(InputError, match=message):
        run.recommend(**arguments)


def test_a_price_counts_many_slots_among_the_items_that_may_be_listed(run):
    """Four lists hold the same two of five candidates. That is 1.6 slots for each, so 16 are many."""
    rows = replace(run.rows.all_for_training(), candidates=run.rows.item_ids[1:6])
    pool = SimpleNamespace(deepen=lambda offsets: None, best=lambda offsets: np.tile([1, 2], (4, 1)))
    assert ExposurePrices(pool, Setting(), rows).many_slots == 16


def test_the_report_of_a_limited_run_says_so(clicks, no_figures):
    folder = recbole_debias.run("PopEASE", clicks, dial=False, candidates=ITEMS[:50], **QUICK)["output"]
    assert "let only 50 of the 120 items be recommended" in recbole_debias.report(folder).read_text("utf-8")


def test_a_dataframe_limits_a_run_by_its_ids_and_not_by_the_names_of_its_columns(clicks):
    blocked = pd.DataFrame({"item_id": ["i1", "i2"]})
    folder = recbole_debias.run("PopEASE", clicks, dial=False, blocked=blocked, **QUICK)["output"]
    assert recbole_debias.load(folder).rows.blocked == ["i1", "i2"]
    with pytest.raises(InputError, match="Give its column of item ids alone"):
        recbole_debias.run("PopEASE", clicks, blocked=blocked.assign(stock=0))
