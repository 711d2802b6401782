"""The report of a run, as a reader sees it in a browser."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import LAPTOP, PHONE, cut_off, opened
from helpers import ROOT, shop, walks

import recbole_debias
from recbole_debias.reporting import figures, write_report
from recbole_debias.reporting.opening import percent


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run with the dial, and its report."""
    folder = tmp_path_factory.mktemp("report") / "run"
    orders = shop().assign(user_id=lambda frame: "customer-" + frame["user_id"])
    recbole_debias.run("PopEASE", orders, output=folder, use_gpu=False)
    recbole_debias.report(folder)
    return folder


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(figures, "FIGURES", [])


def shown(page, selector):
    return page.locator(f"{selector}:visible").all_inner_texts()


def what_a_budget_gives(folder, budget):
    """Parts of the three sentences and of one user's list, from the run itself and with none of the report's code."""
    run = recbole_debias.load(folder, accuracy_budget=budget)
    metrics, lists = run.evaluate(), run.lists()
    most_liked = 1 + np.argsort(-lists.popularity[1:], kind="stable")[:4]
    coverage, top_share = percent(metrics["coverage@20"]), percent(metrics["topshare@20"])
    sentences = [
        f"{percent(np.isin(lists.items[:, :20], most_liked).mean())} of the recommendations from PopEASE",
        f"{coverage} of the items at all, and its own top 1% fill {top_share}",
        f"finds {lists.recall(20).mean():.1%}",
    ]
    return sentences, [[run.rows.item_ids[item] for item in items[:10]] for items in lists.items]


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_slider_shows_what_each_budget_gives(folder, width):
    with opened(folder / "report.html", width) as page:
        slider, budgets = page.locator("#budget"), shown(page, ".ticks span")
        assert len(budgets) >= 3 and budgets[0] == "0%"
        assert "Budget 5% (this run)" in page.inner_text("#slider")
        assert slider.bounding_box()["y"] < 800  # It is on the first screen.
        seen, places = set(), set()
        slider.press("Home")
        for budget in budgets:
            sentences, lists = what_a_budget_gives(folder, float(budget[:-1]) / 100)
            for part, sentence in zip(sentences, shown(page, ".sentences p"), strict=True):
                assert part in sentence
            sample = page.locator(".lists .views .list:visible").first.locator("li").all_inner_texts()
            assert [line.split()[1] for line in sample] in lists
            bar = page.locator(".bar:visible").nth(1)
            drawn = bar.locator("span").first.bounding_box()["width"] / bar.bounding_box()["width"]
            assert drawn == pytest.approx(float(sentences[0].split("%")[0]) / 100, abs=0.01)
            assert cut_off(page) == []
            seen.add(tuple(sample))
            places.add(page.evaluate("document.getElementById('verdict').offsetTop"))
            slider.press("ArrowRight")
        assert len(seen) > 1 and len(places) == 1
        slider.click(position={"x": 2, "y": 10})
        assert "Budget 0%" in page.inner_text("#slider")


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_without_scripts_the_page_shows_the_run_and_a_table_of_the_budgets(folder, width):
    with opened(folder / "report.html", width, scripts=False) as page:
        assert not page.is_visible("#slider")
        for part, sentence in zip(what_a_budget_gives(folder, 0.05)[0], shown(page, ".sentences p"), strict=True):
            assert part in sentence
        text = page.inner_text("main")
        for name in ("dial", "results", "references", "split"):
            cells = pd.read_csv(folder / f"tables/{name}.csv", dtype=str).to_numpy().ravel()
            assert all(cell in text for cell in cells)
        assert len(shown(page, ".glossary dd")) == text.count(" is better.") == 13
        assert cut_off(page) == []


def test_sample_users_have_made_up_labels_unless_ids_are_asked_for(folder, command, no_figures):
    page = (folder / "report.html").read_text()
    assert "User A" in page and "customer-" not in page
    assert command("report", folder, "--show_ids", "--output=out")[0] == 0
    assert Path("out/report.html").read_text().count("User customer-") == 3


def test_every_figure_is_a_pdf_too_with_fonts_that_publishers_take(folder):
    pngs = list(folder.glob("figures/*.png"))
    assert len(pngs) >= 5
    for png in pngs:
        content = png.with_suffix(".pdf").read_bytes()
        assert content.startswith(b"%PDF") and b"/Type3" not in content


def test_a_study_leaves_out_the_slow_parts_unless_they_would_go_stale(folder, monkeypatch):
    monkeypatch.setattr(figures, "FIGURES", figures.FIGURES[:1])
    write_report(folder, Path("out"))
    assert 'id="slider"' not in Path("out/report.html").read_text() and not list(Path("out").rglob("*.pdf"))
    recbole_debias.report(folder, "out")
    write_report(folder, Path("out"))
    assert 'id="slider"' in Path("out/report.html").read_text()


def test_the_page_holds_for_other_kinds_of_run_and_for_the_first_format(clicks, no_figures):
    shutil.unpack_archive(ROOT / "tests" / "stored" / "format-1.tar.xz", filter="data")
    quick = {"epochs": 1, "use_gpu": False, "refit": False, "references": False}
    recbole_debias.run("BPR", clicks, output="stock", dial=False, metrics="NDCG", valid_metric="NDCG@5", **quick)
    recbole_debias.run("DCRec", walks(), output="sampled", **quick, **{"eval_args.mode": "uni20"})
    expected = {
        "stock": "of those from a list of bestsellers",
        "sampled": "ranks a few candidates, not all items (mode uni20)",
        "comparison": "The most accurate of the compared runs",
        "search": "The winner of a search",
    }
    with opened(recbole_debias.report("stock"), LAPTOP) as page:
        for name, text in expected.items():
            page.goto(recbole_debias.report(name).resolve().as_uri())
            for width in (LAPTOP, PHONE):
                page.set_viewport_size({"width": width, "height": 800})
                assert len(shown(page, ".sentences p")) == 3
                assert text in page.inner_text("main")
                assert cut_off(page) == []
