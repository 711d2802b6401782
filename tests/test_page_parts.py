"""The parts that any page is made of: its opening, its glossary and its tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import LAPTOP, PHONE, cut_off, opened
from recbole.evaluator import smaller_metrics

from recbole_debias import registry
from recbole_debias.adapter.metric_tables import stock_metrics
from recbole_debias.reporting.glossary import term_for
from recbole_debias.reporting.opening import opening, percent
from recbole_debias.reporting.rendering import is_page_of, write_page


def test_the_opening_of_counts_worked_by_hand():
    likes = np.r_[np.ones(198), 31, 21]  # The last two are the most liked 1%, with 52 of 250 likes.
    ours, today = np.r_[30, 20, np.ones(40), np.zeros(156), 6, 4], np.r_[np.full(4, 13), np.zeros(194), 24, 24]
    made = opening(likes, {"ours": ours, "today": today}, 20, {"ours": 0.09, "EASE": 0.06, "today": 0.1})
    assert made.sentences == [
        "The most liked 1% of the items (2 of 200) get 21% of the likes, against 10% of the recommendations from ours "
        "and 48% of those from today.",
        "ours recommends 22% of the items at all, and its own top 1% fill 50% of its lists; "
        "for today those shares are 3.0% and 48%.",
        "On average, a list of 20 from ours finds 9.0% of its user's held-out likes, which is 10% fewer than the "
        "10.0% of today and 50% more than the 6.0% of EASE.",
    ]
    assert made.bars[0].shares == pytest.approx([52 / 250, 18 / 250, 80 / 250, 100 / 250])
    assert made.bars[1].shares == pytest.approx([0.1, 0.66, 0.24, 0])
    assert "not measured" in opening(likes, {"ours": ours}, 20).sentences[2]


def test_items_that_nobody_likes_take_slots_but_are_not_in_the_catalogue():
    made = opening(np.array([3, 1]), {"theirs": np.array([2, 0, 5, 3])}, 2)
    assert made.bars[1].shares == pytest.approx([0.2, 0, 0, 0.8])
    assert "50% of the items at all, and its own top 1% fill 50%" in made.sentences[1]


def test_a_share_is_never_rounded_to_nothing_or_to_all():
    shown = [percent(share) for share in (0, 0.0001, 0.004, 0.5, 0.997, 0.9999, 1)]
    assert shown == ["0%", "under 0.1%", "0.4%", "50%", "99.7%", "over 99.9%", "100%"]


def test_every_metric_has_a_plain_name_and_the_direction_that_validation_uses():
    is_smaller = {name: name in smaller_metrics for name in stock_metrics()}
    is_smaller |= {name.lower(): hasattr(registry.metrics.get(name), "smaller") for name in registry.metrics.shipped}
    for name, smaller in is_smaller.items():
        term = term_for(f"{name}@5")
        assert term.name.lower() != name
        assert term.better == ("lower" if smaller else "higher")
    assert term_for("seconds") is None


def test_a_table_of_any_size_is_shown_whole():
    Path("own.html").write_text(
        '{% extends "shell.html" %}{% import "parts.html" as parts %}{% block title %}{{ title }}{% endblock %}'
        "{% block content %}{% for frame in frames %}{{ parts.table(frame) }}{% endfor %}{% endblock %}"
    )
    cells = {"method": ["W" * 150, "<b>"], "w" * 90: ["x" * 200, "0"]}
    cells |= {f"popreo@{k}": [f"0.12{k} ± 0.1234", "1,234,567.8"] for k in range(10, 40)}
    frames = [pd.DataFrame(cells).iloc[:, :columns] for columns in (1, 2, 3, 32)]
    write_page(Path("page.html"), Path("own.html"), "audit", title="W" * 200, frames=frames)
    assert is_page_of("audit")(Path("page.html")) and not is_page_of("report")(Path("page.html"))
    with opened("page.html", LAPTOP) as page:
        for width in (LAPTOP, 901, 768, PHONE, 320):
            page.set_viewport_size({"width": width, "height": 800})
            assert cut_off(page) == []
            text = page.inner_text("main")
            assert all(cell in text for column in cells.values() for cell in column)
