"""`audit`: reading anyone's lists, their figures by hand, and the page."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import LAPTOP, PHONE, cut_off, opened
from helpers import DAY, START, shop

import recbole_debias
from recbole_debias import InputError
from recbole_debias.data.reading.matching import match_ids


def table(text, columns):
    return pd.DataFrame([row.split() for row in text.split(",")], columns=columns.split())


# Item a has 3 likes, b 2, c 1 and d 1. It is far too little for three parts.
PAST = table("u a, u b, v a, v c, w a, x b, x d", "user_id item_id")
LISTS = table("u c 1, u d 2, v b 1, v d 2, w b 1, w c 2", "user_id item_id rank")
FUTURE = table("u d, u new, u a, v b, w d, stranger a", "user_id item_id")


def audit(lists=LISTS, past=PAST, future=FUTURE, **options):
    return recbole_debias.audit(lists, past, future, **{"topk": [1, 2], "references": False, "threads": 1} | options)


def only(result):
    [audited] = result["lists"].values()
    return audited


def test_the_figures_by_hand():
    result = audit()
    expected = {
        "recall@1": (0 + 1 + 0) / 3,
        "recall@2": (1 / 2 + 1 + 0) / 3,  # The new item is a miss, and the repeat of a is not asked for.
        "topshare@1": 2 / 3,
        "coverage@1": 2 / 4,
        "coverage@2": 3 / 4,
        "gini@2": 1 / 4,
        "arp@2": (1 + 1.5 + 1.5) / 3,
    }
    assert {key: result["metrics"][key] for key in expected} == pytest.approx(expected, abs=1e-4)
    assert only(result)["never_shown"]["most_liked"] == [{"item_id": "a", "title": "", "likes": 3}]
    assert (result["dataset"]["topshare"], result["dataset"]["arp"]) == (0.4286, (2.5 + 2 + 3 + 1.5) / 4)
    counts = {"likes": 4, "likes_of_new_items": 1, "repeated_likes": 1, "users_with_no_history": 1}
    assert counts.items() <= result["future"].items()


def test_nothing_of_the_future_reaches_a_count():
    without = audit(future=None)["metrics"]
    flood = pd.concat([FUTURE, pd.DataFrame({"user_id": "w", "item_id": ["c", *map(str, range(300))]})])
    assert "recall@2" not in without
    assert without.items() <= audit(future=flood)["metrics"].items()


def test_the_future_is_judged_as_the_past_is():
    bought = table("u d 2, u c 1, u c -1, v b 1, v d 3, v d -1, w b -1", "user_id item_id quantity")
    anonymous = pd.DataFrame({"user_id": [None], "item_id": "c", "quantity": "1"})
    result = audit(future=pd.concat([bought, anonymous]))
    assert (result["future"]["likes"], result["future"]["dropped_rows"]) == (3, 1)
    assert result["metrics"]["recall@1"] == (0 + 1 / 2) / 2
    # Alone, a 5 would look like the top of its scale.
    rated = table("u c 5, v b 4", "user_id item_id rating")
    assert audit(past=PAST.assign(rating=5), future=rated)["future"]["likes"] == 2
    with pytest.raises(InputError, match="No row .* is a like"):
        audit(past=PAST.assign(rating=10), future=rated)


RANK = LISTS["rank"].astype(int)
PAIRS = LISTS[["user_id", "item_id"]]
SHUFFLED = [3, 5, 0, 2, 1, 4]
FORMS = {
    "from 0": PAIRS.assign(Position=RANK - 1).iloc[SHUFFLED],
    "negative scores": PAIRS.assign(PREDICTION=-1e-30 * RANK).iloc[SHUFFLED],
    "distances with ranks": PAIRS.assign(score=RANK * 0.3, rank=RANK).iloc[SHUFFLED],
    "distances in order": PAIRS.assign(distance=RANK * 0.3),
    "tied scores": PAIRS.assign(score=1),
    "tied ranks": PAIRS.assign(rank=1, score=-RANK).iloc[SHUFFLED],
    "a blank last": PAIRS.assign(score=np.where(RANK == 1, -5, np.nan)).iloc[SHUFFLED],
    "row order": PAIRS,
    "other names": LISTS.set_axis(["Customer ID", "RecommendedItem", "Pos"], axis=1).assign(item_id="a"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_give_the_order_is_the_same_lists(form):
    assert audit(FORMS[form])["metrics"] == audit()["metrics"]


def test_files_as_people_save_them():
    LISTS.to_parquet("lists.parquet")
    LISTS.to_excel("lists.xlsx", index=False, startrow=2)
    LISTS.to_json("lists.jsonl", orient="records", lines=True)
    PAIRS.to_csv("indexed.csv.gz")
    scored = PAIRS.assign(Score=1 / RANK).iloc[SHUFFLED].to_csv(sep=";", decimal=",", index=False)
    Path("titled.csv").write_text(f"Lists of Monday\n\n{scored}", "utf-8-sig")
    result = audit(["lists.parquet", "lists.xlsx", "lists.jsonl", "indexed.csv.gz", "titled.csv"])
    assert [one["metrics"] for one in result["lists"].values()] == [audit()["metrics"]] * 5


def test_unusual_columns_are_asked_about_and_not_guessed():
    expected = audit()["metrics"]
    for name in ("value", "distance"):
        odd = PAIRS.assign(**{name: RANK}).iloc[SHUFFLED]
        with pytest.raises(InputError, match=rf"--list_columns='\{{distance: {name}\}}'"):
            audit(odd)
        assert audit(odd, list_columns=f"{{distance: {name}}}")["metrics"] == expected
    LISTS.assign(score=0)[["user_id", "rank", "item_id", "score"]].to_csv("ours.csv", index=False)
    beside_ours = audit([odd, "ours.csv"], list_columns={"distance": name})
    assert beside_ours["lists"]["ours.csv"]["metrics"] == expected
    LISTS.to_csv("bare.csv", header=False, index=False)
    with pytest.raises(InputError, match="no user column"):
        audit("bare.csv")
    assert audit("bare.csv", list_columns="user_id,item_id,rank")["metrics"] == expected


def test_oddities_are_counted_and_said(caplog):
    odd = table("u c 1, u c 2, u d 3, v new 1, v a 2, v b 3, w new 1, ghost a 1", "user_id item_id rank")
    odd.loc[len(odd)] = ["w", None, "2"]
    result = audit(odd, future=table("u d, v new", "user_id item_id"))
    counts = {"rows": 9, "incomplete_rows": 1, "repeated_rows": 1, "short_lists": 3, "unknown_users": 1}
    counts |= {"unknown_items": 1, "rows_of_unknown_items": 2, "rows_liked_already": 1, "users_with_no_list": 1}
    assert counts.items() <= only(result)["checks"].items()
    assert len(only(result)["notes"]) == 7
    assert all(note in caplog.text for note in only(result)["notes"])
    # The repeat gives up its place. The unknown item keeps its own, can be a hit, and is no part of the catalogue.
    expected = {"recall@2": 1.0, "topshare@1": 0.6667, "coverage@1": 0.25, "arp@1": 0.3333}
    assert expected.items() <= result["metrics"].items()
    assert "25% of the items" in audit(odd, top=1)["conclusion"][1]


def test_a_user_with_no_list_is_a_miss_for_the_references_too():
    result = audit(LISTS[LISTS["user_id"] == "v"], references=True)
    assert result["metrics"]["recall@1"] == result["references"]["bestsellers"]["recall@1"] == 0.3333
    assert any("no list for 2 of the 3 users" in line and "100.0%" in line for line in result["conclusion"])


@pytest.mark.parametrize(
    ("ids", "known", "numbers"),
    [
        (["17850", "9"], ["12.0", "17850.0"], [2, 0]),
        (["7", "12"], ["007", "12"], [1, 2]),
        (["007", "8"], ["007", "008"], [1, 0]),
        (["7"], ["07", "007"], [0]),
        (["7", "7.0"], ["7"], [1, 0]),
        (["'=1+1", "'a"], ["=1+1", "a"], [1, 0]),
    ],
)
def test_an_id_matches_another_spelling_only_where_that_is_safe(ids, known, numbers):
    assert match_ids(pd.Index(ids), pd.Index(known)).numbers.tolist() == numbers


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lists": LISTS.assign(user_id=1)}, "No user of .* look like '1'"),
        ({"lists": LISTS.assign(item_id=1)}, "No item of"),
        ({"lists": LISTS.assign(rank="first")}, "not a plain number"),
        ({"lists": LISTS.assign(rank=None)}, "'rank' .* is empty"),
        ({"lists": []}, "at least one"),
        ({"lists": "nowhere.csv"}, "no file nowhere.csv"),
        ({"future": PAST}, "holds every like"),
        ({"future": table("x a", "user_id item_id")}, "cannot be measured"),
        ({"top": 0}, "'top'"),
        ({"epochs": 3}, "'epochs' has no effect"),
        ({"metrics": ["GiniIndex"]}, "does not measure"),
        ({"list_columns": {"scor": "p"}}, "Did you mean 'score'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        audit(**options)


def test_bestsellers_serve_niche_users_worst_and_equal_their_reference():
    orders = shop()
    past, future = (orders[(orders["timestamp"] < START + 90 * DAY) == early] for early in (True, False))
    likes = past.drop_duplicates(["user_id", "item_id"])
    counts = likes.groupby("item_id").size().rename("score").reset_index()
    every = likes[["user_id"]].drop_duplicates().merge(counts, how="cross").merge(likes, how="left")
    result = audit(every[every["timestamp"].isna()], past, future, topk=20, references=True)
    references = result["references"]
    assert references["bestsellers"].items() <= result["metrics"].items()
    assert references["recent bestsellers"]["recall@20"] > 2 * references["bestsellers"]["recall@20"]
    assert result["metrics"]["iou@20"] == 1
    niche, middle, mainstream = only(result)["taste_groups"]
    assert niche["lift"] > middle["lift"] > mainstream["lift"] > 1
    assert niche["users"] == mainstream["users"] == 100


def test_a_group_with_no_hit_at_all_is_served_worst():
    past = pd.DataFrame({"user_id": range(20), "item_id": [*"abcd", *"x" * 16]})
    future = past.assign(item_id=[*"yyyy", *"a" * 16])
    worst = audit(past.assign(item_id=[*"xxxx", *"a" * 16]), past, future)["conclusion"][-1]
    assert "niche taste worst: it finds 0.0%" in worst


def test_the_command_writes_a_page_that_keeps_text_as_text_and_users_unnamed(command):
    def marked(frame):
        return frame.assign(user_id="secret-" + frame["user_id"], item_id="<b>" + frame["item_id"])

    for name, frame in {"past": PAST, "old": LISTS, "new": LISTS[::2], "future": FUTURE}.items():
        marked(frame).to_csv(f"{name}.csv", index=False)
    words = ["audit", "old.csv", "new.csv", "--dataset=past.csv", "--future=future.csv", "--output=out", "--threads=1"]
    status, printed, _ = command(*words)
    page, figures = Path("out/report.html").read_text("utf-8"), json.loads(Path("out/audit.json").read_text())
    assert (status, list(figures["lists"]), figures["top"]) == (0, ["old.csv", "new.csv"], 1)
    assert figures["metrics"].keys() >= {"topshare@20", "coverage@20", "gini@20", "arp@20", "recall@20"}
    assert figures["conclusion"][0] in printed
    assert "&lt;b&gt;a" in page and "<b>" not in page and "secret" not in page + json.dumps(figures)
    assert pd.read_csv("out/never-shown.csv").values.tolist()[:2] == [["old.csv", "<b>a", 3], ["old.csv", "<b>d", 1]]

    assert command(*words, "--show_ids")[0] == 0
    assert "User secret-" in Path("out/report.html").read_text("utf-8")
    Path("out/report.html").write_text("mine")
    status, _, errors = command(*words)
    assert (status, "--overwrite" in errors, Path("out/report.html").read_text()) == (1, True, "mine")


def test_nothing_on_the_page_is_cut_off():
    past = PAST.assign(title="A_long_title_" * 8 + PAST["item_id"])
    audit({"a_long_name_" * 6: LISTS, "other": LISTS[::2]}, past, output="out", references=True)
    with opened("out/report.html", LAPTOP) as page:
        assert not cut_off(page)
        page.set_viewport_size({"width": PHONE, "height": 800})
        assert not cut_off(page)


def test_our_own_lists_are_utf_8_however_the_data_was_saved():
    PAST.replace("c", "Größe").to_csv("past.csv", index=False, encoding="cp1252")
    LISTS.replace("c", "Größe")[["user_id", "rank", "item_id"]].assign(score=0).to_csv("ours.csv", index=False)
    assert audit("ours.csv", "past.csv", None, encoding="cp1252")["metrics"] == audit(future=None)["metrics"]


def test_no_list_is_said_to_be_longer_than_it_is():
    with pytest.raises(InputError, match="the longest list has 2 items"):
        audit(top=3)
