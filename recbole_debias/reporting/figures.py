"""The report's figures. Each function draws one, or returns `None` if the runs have nothing for it."""

import itertools
import textwrap
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from recbole_debias.data.rows import PARTS
from recbole_debias.evaluator import bias
from recbole_debias.evaluator.lists import Lists
from recbole_debias.reporting.canvas import canvas, plain_log, saved, with_legend
from recbole_debias.reporting.findings import Findings, Method

_MOST_LINES, _MAPPED_ITEMS = 10, 300
Draw = Callable[[Findings], Figure | None]


def png(draw: Draw, findings: Findings) -> bytes | None:
    """The figure that `draw` makes, as the content of a PNG file."""
    return saved(lambda: draw(findings), format="png", dpi=150)


def pdf(draw: Draw, findings: Findings) -> bytes | None:
    """The same as a PDF file. It has no date, so equal figures are equal files."""
    return saved(lambda: draw(findings), format="pdf", dpi=300, metadata={"CreationDate": None})


def _drawn(findings: Findings) -> Sequence[Method]:
    """As many as there are colours: the best ones, and the baseline."""

    def priority(method: Method) -> tuple[bool, float]:
        is_baseline = findings.is_baseline(method) and not method.point
        return not is_baseline, -method.scores(findings.metric).mean()

    chosen = {method.name for method in sorted(findings.methods, key=priority)[:_MOST_LINES]}
    return [method for method in findings.methods if method.name in chosen]


def _validated_alike(findings: Findings) -> Sequence[Method]:
    """Runs that were made apart may have chosen by different metrics, which cannot share an axis."""
    return [method for method in _drawn(findings) if method.results[0]["valid_metric"] == findings.valid_metric]


def _by_popularity(findings: Findings) -> np.ndarray:
    """The real items, the most popular first."""
    return 1 + np.argsort(-findings.tested_rows.popularity[1:], kind="stable")


def long_tail(findings: Findings) -> Figure:
    """How each part's rows are spread over the items."""
    rows, order = findings.rows, _by_popularity(findings)
    figure, (counts, shares) = canvas(2, height=2.2)
    for name, part in PARTS.items():
        count = np.bincount(rows.item[rows.likes(part)], minlength=rows.shape[1])[order]
        counts.loglog(np.arange(1, len(order) + 1), np.where(count, count, np.nan), ".", markersize=2, rasterized=True)
        shares.plot(np.linspace(0, 100, len(order) + 1), np.r_[0, 100 * np.cumsum(count) / count.sum()], label=name)
    counts.set(xlabel="item's rank by training count", ylabel="rows")
    plain_log(counts.xaxis)
    plain_log(counts.yaxis)
    shares.set(xlabel="% of items, most popular first", ylabel="% of the part's rows")
    shares.legend()
    return figure


def accuracy_and_popularity(findings: Findings) -> Figure:
    """Each method's accuracy against the mean popularity of its lists."""
    figure, [axes] = canvas(height=3.2)
    styles = itertools.cycle(itertools.product("osD^", range(10)))
    for method, (marker, colour) in zip(findings.methods, styles, strict=False):
        scores = method.scores(findings.metric)
        spread = scores.std(ddof=1) if len(scores) > 1 else None
        axes.errorbar(
            method.mean_over_seeds(bias.average_popularity, findings.k),
            scores.mean(),
            spread,
            fmt=marker,
            color=f"C{colour}",
            label=method.name,
        )
    popularity = f"arp@{findings.k}"
    for (name, metrics), marker in zip(findings.references.items(), itertools.cycle("x+*"), strict=False):
        if popularity in metrics and findings.metric in metrics:
            axes.plot(metrics[popularity], metrics[findings.metric], marker, color="dimgrey", label=name)
    axes.set(xlabel="mean training count of the recommended items", ylabel=f"test {findings.metric}")
    axes.set_xlim(left=0)
    return with_legend(figure)


def budget_curves(findings: Findings) -> Figure | None:
    """The dial's trade between accuracy and concentration, on validation."""
    dialled = [method for method in _validated_alike(findings) if method.results[0].get("dial")]
    if not dialled:
        return None
    figure, [axes] = canvas()
    for method in dialled:
        curve = pd.DataFrame(method.results[0]["dial"]["curve"])
        axes.plot(100 * curve["top_share"], curve["score"], ".-", label=method.name)
    axes.set(xlabel="% of list slots that the most listed 1% of items take", ylabel=f"validation {findings.metric}")
    axes.set_xlim(left=0)
    return with_legend(figure)


def popularity_groups(findings: Findings) -> Figure:
    """Recall and exposure within each fifth of the items."""
    order = _by_popularity(findings)
    groups = [np.isin(np.arange(len(order) + 1), items) for items in np.array_split(order, 5)]

    def exposure_shares(lists: Lists) -> list[float]:
        shown = np.r_[0, bias.exposure(lists, findings.k)]
        return [100 * shown[group].sum() / max(shown.sum(), 1) for group in groups]

    figure, (recall, exposure) = canvas(2, height=2.2)
    for method in _drawn(findings):
        recall.plot(
            range(1, 6),
            [method.mean_over_seeds(bias.group_recall, findings.k, group) for group in groups],
            "o-",
            label=method.name,
        )
        exposure.plot(range(1, 6), method.mean_over_seeds(exposure_shares), "o-")
    for axes, label in ((recall, f"recall@{findings.k} in the group"), (exposure, "% of recommendations")):
        axes.set(xlabel="fifth of the items (1 is the most popular)", ylabel=label, xticks=range(1, 6))
    return with_legend(figure)


def overlap_with_popular(findings: Findings) -> Figure:
    """The overlap of the lists with the bestsellers, by list length."""
    figure, [axes] = canvas()
    stored = {int(key.partition("@")[2]): key for key in findings.keys if key.startswith("iou@")}
    for method in _drawn(findings):
        if len(stored) > 1:  # Measuring it again is slow.
            overlaps = {k: method.scores(key).mean() for k, key in sorted(stored.items())}
        else:
            lengths = np.linspace(1, findings.k, 4).round().astype(int)
            overlaps = {k: method.mean_over_seeds(bias.bestseller_overlap, k) for k in lengths}
        axes.plot(list(overlaps), list(overlaps.values()), "o-", label=method.name)
    axes.set(xlabel="list length", ylabel="IOU with the most popular items")
    axes.set_ylim(bottom=0)
    return with_legend(figure)


@lru_cache(maxsize=4)
def _mapped(vectors: bytes, count: int) -> np.ndarray:
    """The vectors come as bytes, so that the PDF finds the PNG's slow result in the cache."""
    from sklearn.manifold import TSNE

    embedder = TSNE(perplexity=min(30, count / 4), max_iter=500, init="random", random_state=0)
    return np.asarray(embedder.fit_transform(np.frombuffer(vectors, np.float32).reshape(count, -1)))


def causes_map(findings: Findings) -> Figure | None:
    """A t-SNE map of the item vectors of each cause."""
    mapped = [(method.name, method.causes) for method in findings.methods if method.causes is not None]
    order = _by_popularity(findings)[: np.count_nonzero(findings.tested_rows.popularity)]
    if not mapped or len(order) < 10:
        return None
    places = np.unique(np.linspace(0, len(order) - 1, _MAPPED_ITEMS).astype(int))
    third = places * 3 // len(order)
    figure, panels = canvas(2 * len(mapped), columns=2, height=2.4)
    for axes, ((name, causes), cause) in zip(panels, itertools.product(mapped, range(2)), strict=True):
        vectors = causes[order[places], cause].astype(np.float32)
        points = _mapped(vectors.tobytes(), len(vectors))
        for number, label in enumerate(("head", "middle", "tail")):
            axes.scatter(*points[third == number].T, s=7, label=label)
        axes.set(title=f"{textwrap.fill(name, 26)}\n{('real interest', 'interference')[cause]}", xticks=[], yticks=[])
    return with_legend(figure)


def learning_curves(findings: Findings) -> Figure:
    """The validation score by epoch."""
    figure, [axes] = canvas()
    for method in _validated_alike(findings):
        curve = pd.DataFrame(method.results[0]["history"]).dropna(subset="valid")
        axes.plot(curve["epoch"], curve["valid"], ".-", label=method.name)
    axes.set(xlabel="epoch", ylabel=f"validation {findings.valid_metric}")
    axes.xaxis.get_major_locator().set_params(integer=True)
    return with_legend(figure)


def _swept_points(findings: Findings) -> pd.DataFrame:
    """A row for each setting that was varied in each trial or method, with the score that it had."""
    if findings.kind == "search":
        scored = findings.summary.dropna(subset="valid_score")
        lines = [
            (key, "", value, score)
            for key in findings.searched
            for value, score in zip(scored[key], scored["valid_score"], strict=True)
        ]
    else:
        lines = [
            (key, " ".join(filter(None, [one.family, one.backbone])), value, one.scores(findings.metric).mean())
            for one in findings.methods
            for key, value in one.point.items()
        ]
    return pd.DataFrame(lines, columns=["key", "line", "value", "score"])


def sweeps(findings: Findings) -> Figure | None:
    """The score against each setting that was varied."""
    table = _swept_points(findings)
    if table.empty:
        return None
    figure, panels = canvas(table["key"].nunique(), height=2.2)
    for axes, (key, points) in zip(panels, table.groupby("key", sort=False), strict=True):
        is_number = all(isinstance(value, int | float) and not isinstance(value, bool) for value in points["value"])
        for label, line in points.groupby("line", sort=False):
            axes.plot(
                line["value"].astype(float if is_number else str), line["score"], "o-" if label else "o", label=label
            )
        if is_number and 0 < 20 * points["value"].min() < points["value"].max():
            axes.set_xscale("log")
            plain_log(axes.xaxis)
        axes.set_xlabel(key.rpartition(".")[2])
        if findings.kind == "search":
            axes.set_ylabel(f"validation {findings.valid_metric}")
        else:
            axes.set_ylabel(f"test {findings.metric}")
            axes.legend()
    return figure


class Entry(NamedTuple):
    """A figure's place on the page."""

    name: str  # Of its file.
    draw: Draw
    heading: str
    caption: str


# In the order of the page.
FIGURES = [
    Entry(
        "accuracy-popularity",
        accuracy_and_popularity,
        "Accuracy against popularity",
        "Up is more accurate; left recommends less popular items.",
    ),
    Entry(
        "dial",
        budget_curves,
        "What the dial can buy",
        "On validation, for the first seed of each method. A larger accuracy_budget moves left, with no training.",
    ),
    Entry(
        "popularity-groups",
        popularity_groups,
        "Recall and exposure by popularity",
        "An even share would be 20% for each fifth.",
    ),
    Entry(
        "iou",
        overlap_with_popular,
        "Overlap with the most popular items",
        "1 means that everyone gets the most popular items that they do not have yet.",
    ),
    Entry(
        "causes",
        causes_map,
        "Item vectors by cause (t-SNE)",
        "Items by thirds of popularity. With separated causes, they mix in real interest and layer in interference.",
    ),
    Entry(
        "learning-curves",
        learning_curves,
        "Learning curves",
        "The first seed of each method. The best epoch is the one tested.",
    ),
    Entry("sweeps", sweeps, "Sweeps", "The score against each setting that was varied."),
    Entry("long-tail", long_tail, "The long tail of each part", "A steep rise means that a few items have most rows."),
]
