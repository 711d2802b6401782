"""Which rows are likes, and how a pair stands after its events."""

import itertools
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, pairs, rows_of

import recbole_debias
from recbole_debias import InputError
from recbole_debias.data.rows import Part
from recbole_debias.trainer.upgrading import upgraded_settings

DAY = 86_400
BY_TIME = {"eval_args": {"split": {"TS": [100 * DAY, 200 * DAY]}}}


def log(*stories, columns):
    """20 users have 12 items each. The pairs take turns at the stories, each of which lists one pair's events."""
    rows, turns = [], itertools.cycle(enumerate(stories))
    for user, step in itertools.product(range(20), range(12)):
        number, story = next(turns)
        for later, event in enumerate(story):
            cells = event if isinstance(event, tuple) else (event,)
            rows.append((f"u{user}", f"i{(user * 7 + step) % 25}", (step * 25 + later) * DAY, number, *cells))
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "story id", *columns.split(",")])


def liked_stories(events, **settings):
    rows = rows_of(events, **settings)
    chosen = rows.liked_in_the_end
    liked = {(rows.user_ids[u], rows.item_ids[i]) for u, i in zip(rows.user[chosen], rows.item[chosen], strict=True)}
    is_liked = pd.Series([pair in liked for pair in zip(events["user_id"], events["item_id"], strict=True)])
    share = is_liked.groupby(events["story id"].to_numpy()).mean()
    assert share.isin([0, 1]).all()
    return share.index[share == 1].tolist()


def readings(events, **settings):
    """The message of a stop, and the settings of each flag that it offers."""
    with pytest.raises(InputError) as stop:
        rows_of(events, **settings)
    flags = [shlex.split(line.split("  ")[1])[0] for line in str(stop.value).splitlines()[1:]]
    return str(stop.value), [dict([flag.removeprefix("--").split("=", 1)]) for flag in flags]


STORIES = [
    ("label", [[1], [0], [1, 0], [0, 1]], [0, 2, 3]),
    ("Clicked?", [["Yes"], ["no"], ["yes", "NO"], [""]], [0, 2]),
    ("isPurchased", [[True], [False]], [0]),
    ("liked", [["true"], ["false"], ["true", "false"], ["false", "true"]], [0, 3]),
    ("thumbs", [["up"], ["down"], ["up", "down"]], [0]),
    ("is_click,is_like,is_hate", [[(1, 0, 0)], [(0, 0, 0)], [(1, 1, 0), (0, 0, 0)], [(1, 0, 1), (1, 0, 0)]], [0, 2]),
    ("skipped", [[0], [1], [0, 1]], [0, 2]),
    ("event_type", [["cart"], ["cart", "remove_from_cart"], ["cart", "removeFromCart", "view"]], [0]),
    ("Action", [["PageView"], ["impression"], ["click", "impression"], ["like", "unlike"]], [0, 2]),
    ("behavior", [["pv"], ["fav", "unfavorite", "buy"], ["buy", "refund"]], [0, 1]),
    ("status", [["completed"], ["Cancelled"], ["delivered"]], [0, 2]),
    ("what", [["viewed"], ["thumbs down"], ["not clicked"]], [0]),
    ("Qty", [[2], [2, -2], [2, -1], [2, -1, -1], [-5, 2, -1], [0]], [0, 2, 4]),
    ("amount", [[9.9], [0.1, 0.2, -0.3], [0]], [0, 2]),
    ("event,quantity", [[("purchase", 2), ("return", 1)], [("cart", 2), ("purchase", 2), ("return", 2)]], [0]),
    ("quantity,returned", [[(1, "N")], [(1, "Y")]], [0]),
    ("Total", [["$5.00"], ["$5.00", "($5.00)"], ["5 €", "5-"]], [0]),
    ("qty_shipped", [[20], [20, -20]], [0]),
    ("price", [[20], [20, -20], [0]], [0, 2]),
    ("reaction", [["like"], ["dislike"], ["like", "dislike"]], [0]),
    ("vote", [[1], [-1], [1, -1]], [0]),
    ("weight", [[0.2], [-1], [3, -1], [0]], [0]),
    ("rating", [[5, None], [5, 1], [1, 5], [None], [1, None]], [0, 2]),
    ("review_score", [[10], [7], [8, -1], [1]], [0, 2]),
    ("event,rating", [[("rate", 5), ("view", None)], [("rate", 1), ("view", None)], [("buy", None)]], [0, 2]),
    ("event,clicked", [[("view", 1)], [("view", 0)], [("purchase", 0)]], [0, 2]),
    ("hour,position,UnitPrice,is_mobile", [[(1, 2, 3, 0)], [(5, 1, 4, 1)], [(2, 3, 1, 1)]], [0, 1, 2]),
]


@pytest.mark.parametrize("split", [{"eval_args": {"split": {"IS": [0.6, 0.1, 0.3]}}}, BY_TIME], ids=["IS", "TS"])
@pytest.mark.parametrize(("columns", "stories", "liked"), STORIES, ids=[case[0] for case in STORIES])
def test_a_pair_is_settled_by_what_its_rows_mean(columns, stories, liked, split):
    assert liked_stories(log(*stories, columns=columns).sample(frac=1, random_state=0), **split) == liked


@pytest.mark.parametrize(
    ("columns", "stories", "settings", "liked"),
    [
        ("ok,rating", [[(1, 1)], [(0, 5)]], {"LABEL_FIELD": "ok"}, [0]),
        ("is_click", [[1, 0], [0]], {"threshold": {"is_click": 1}}, [0]),
        ("watch_ratio", [[2.5, 0.1], [0.1]], {"threshold": {"watch_ratio": 2}}, [0]),
        ("mark", [[9, 2], [9]], {"threshold": {"mark": 8}}, [1]),
        ("rating,qty", [[(3, 1)], [(3, 1), (None, -1)], [(2, 1)]], {"threshold": {"rating": 3}}, [0]),
        ("is_click", [[1, 0], [0, 1]], {"rm_dup_inter": "last"}, [1]),
        ("is_click", [[1, 0], [0, 1]], {"rm_dup_inter": "first"}, [0]),
        ("is_click", [[1], [0]], {"threshold": None}, [0, 1]),
        ("event", [["zap"], ["view"]], {"val_interval": {"event": ["zap"]}}, [0]),
        ("code", [[4], [1], [4, 9]], {"EVENT_FIELD": "code", "event_kinds": "{4: like, 1: ignore, 9: dislike}"}, [0]),
        ("rating", [[5], [1]], {"RATING_FIELD": None}, [0, 1]),
        ("qty", [[-2, 2], [2]], {"TIME_FIELD": None}, [1]),
        ("rating,is_click", [[(5, 0)], [(5, 1), (None, 1)]], upgraded_settings({}, 1), [0]),
    ],
)
def test_settings_choose_the_reading(columns, stories, settings, liked):
    assert liked_stories(log(*stories, columns=columns), **settings) == liked


@pytest.mark.parametrize(
    ("column", "values", "named", "liked_by_reading"),
    [
        ("watch_ratio", [0.02, 2.5], "watch_ratio", [[1], [0, 1]]),
        ("Dwell Time (s)", [2, 300], "Dwell Time", [[1], [0, 1]]),
        ("Bewertung", [1, 3, 4, 5], "Bewertung", [[2, 3], [2, 3], [0, 1, 2, 3]]),
        ("points", [20, 60, 100], "points", [[2], [1, 2], [0, 1, 2]]),
        ("Stück", [200, 300, -200], "Stück", [[0, 1], [0, 1, 2]]),
        ("gekauft", [0, 1], "gekauft", [[1], [0, 1]]),
        ("rating", [-7.25, 9.5, 99], "99", [[1], [2]]),
        ("event", ["view", "zap", "impression"], "zap", [[0, 1], [0, 1, 2]]),
        ("liked", ["ja", "nein"], "nein", [[0, 1], [0, 1]]),
    ],
)
def test_several_readings_stop_the_run_and_each_flag_works(column, values, named, liked_by_reading):
    events = log(*([value] for value in values), columns=column)
    message, offered = readings(events)
    assert f"'{column}'" in message and named in message
    assert [liked_stories(events, **settings) for settings in offered] == liked_by_reading


def test_an_amount_that_cannot_be_read_does_not_hide_a_return():
    with pytest.raises(InputError, match="amount column holds.*--ignore_columns"):
        rows_of(log(["CHF 5"], ["CHF 5", "CHF -5"], columns="amount"))


def test_a_number_that_describes_the_item_is_no_feedback(clicks):
    assert rows_of(clicks.assign(colour=clicks["item_id"].str[-1].astype(int))).liked.sum() == len(clicks)


def test_a_blank_rating_is_no_dislike():
    rows = rows_of(log([5], [5], [None], [1], columns="rating"))
    assert set(rows.rating[~rows.liked]) == {1}


@pytest.mark.parametrize("placeholder", ["NA", "NULL", "(not set)", "guest", "-1", "0", r"\N"])
def test_anonymous_visitors_are_not_one_user(clicks, placeholder):
    mixed = pd.concat([clicks, clicks[:100].assign(user_id=placeholder)])
    message, (drop, keep) = readings(mixed)
    assert f"'{placeholder}' has 100 rows" in message
    assert rows_of(mixed, **drop).fingerprint() == rows_of(clicks).fingerprint()
    assert placeholder in rows_of(mixed, **keep).user_ids
    assert placeholder in rows_of(pd.concat([clicks, clicks[:5].assign(user_id=placeholder)])).user_ids


def test_later_rows_do_not_change_what_stood_earlier():
    events = log([2], [2, -1], [3], columns="quantity")
    returns = events[(events["timestamp"] < 100 * DAY) & (events["story id"] == 0)]
    later = pd.concat([events, returns.assign(quantity=-2, timestamp=250 * DAY)])
    before, after = rows_of(events, **BY_TIME), rows_of(later, **BY_TIME)
    assert [pairs(before, part) for part in Part] == [pairs(after, part) for part in Part]
    assert np.array_equal(before.latest[:, :2], after.latest[:, :2], equal_nan=True)
    assert after.liked_in_the_end.sum() == before.liked_in_the_end.sum() - len(returns)


def test_the_summary_gives_roles_unused_columns_kinds_and_losses(caplog):
    caplog.set_level("INFO")
    events = log(["view"], ["view", "buy"], ["cart", "cart_remove"], columns="event")
    rows_of(events)
    for line in ("user_id (user)", "event (kind of event)", "Not used: story id", "view 160 (like)", "80 disliked"):
        assert line in caplog.text
    only_some = re.search(r"--val_interval='(.*)'", caplog.text)[1]
    assert liked_stories(events, val_interval=only_some) == [1]


def test_a_history_is_settled_as_the_training_rows_are():
    events = log([(5, 1)], [(1, 1)], [(4, 1)], columns="stars,qty")
    settings = QUICK | {"threshold": {"rating": 4}, "references": False}
    run = recbole_debias.load(recbole_debias.run("PopEASE", events, **settings)["output"])
    history = pd.DataFrame(
        [("kept", 5, 1), ("kept", None, 0), ("returned", 5, 1), ("returned", None, -1), ("low", 2, 1)],
        columns=["user_id", "stars", "qty"],
    ).assign(item_id="i3")

    def sources(table):
        return run.recommend(history=table, top=1).set_index("user_id")["source"].to_dict()

    assert sources(history) == {"kept": "history", "returned": "fallback", "low": "fallback"}
    assert set(sources(history[["user_id", "item_id"]]).values()) == {"history"}
