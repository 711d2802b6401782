"""Setting the dial for given lists: on some users' later likes, or for a top share that was asked for."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from recbole_debias.auditing import scales
from recbole_debias.auditing.given_lists import GivenLists
from recbole_debias.auditing.measuring import top_share_of
from recbole_debias.auditing.pool import ListPool
from recbole_debias.calibration.likelihood import Fit, Picks
from recbole_debias.calibration.tracing import sample_sizes, trace_pools
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.ranking.curve import Curve
from recbole_debias.ranking.dial import Setting
from recbole_debias.ranking.prices import MOST_PRICED_SLOTS, ExposurePrices
from recbole_debias.ranking.shortlists import Shortlists

_FIT_LISTS, _FIT_WIDTH = 2048, 500
_HALF_LIVES = (1 / 100, 1 / 50, 1 / 25, 1 / 10, 1 / 3)  # As shares of the time that the past spans.
_PRICES = [0.25 * 1.5**step for step in range(16)]  # For a top share. The last outweighs any gap between two scores.
_MOST_UNITS_AT_THE_START = 4  # A curve's prices end near 15 units.
_HALVINGS = 6
_NOISE = 0.5  # It costs accuracy, so it is the last resort.
_ROUNDS = range(4, 25)


@dataclass(frozen=True)
class Candidates:
    """The lists to choose from, beside the counts that the dial reads."""

    lists: GivenLists
    rows: Rows  # The past's, with the lists' unknown items.
    n_known: int  # The size of the past's catalogue.
    k: int  # The length of the new lists.

    def pool(self, scores: np.ndarray, chosen: np.ndarray) -> ListPool:
        return ListPool(self.lists, scores, chosen, self.k)

    def unchanged(self, chosen: np.ndarray) -> np.ndarray:
        """The first `k` items of the chosen lists, as they were given."""
        return self.lists.padded(self.lists.items, chosen, self.k)

    def top_share(self) -> float:
        """Of the lists as they were given."""
        return top_share_of(self.unchanged(self.lists.with_history), self.n_known)

    def prices(self, scores: np.ndarray, setting: Setting) -> ExposurePrices:
        """From the lists of all users with a history, or of as many as it takes."""
        priced = _sample(self.lists.with_history, MOST_PRICED_SLOTS // self.k)
        return ExposurePrices(self.pool(scores, priced), setting, self.rows)


@dataclass(frozen=True)
class Choice:
    """How the other system's scores are read, and what the dial does to them."""

    scale: str
    scores: np.ndarray  # Of each entry, on a log scale.
    setting: Setting
    offsets: np.ndarray  # Of each item, with its price.
    curve: Curve | None = None  # That on which a budget was spent.
    has_noise: bool = False


@dataclass(frozen=True)
class Evidence:
    """The lists that the dial is chosen on. No other user's `targets` are read."""

    choosers: np.ndarray
    targets: csr_array  # The later likes, by user.
    accuracy: Accuracy
    may_trend: bool  # Only likes that are later than the past can tell what is rising.


def _sample(chosen: np.ndarray, most: int) -> np.ndarray:
    return chosen if len(chosen) <= most else np.random.default_rng(0).choice(chosen, most, replace=False)


def within_budget(candidates: Candidates, evidence: Evidence, budget: float) -> Choice:
    """The most even lists that the budget buys.

    It is a share of the best accuracy of lists that are no more concentrated than the given ones. The most accurate
    lists of all may be far more so, and nobody comes here for those.
    """
    scale, scores, fit = _most_likely(candidates, evidence)
    start, _ = _priced_down_to(candidates, _unpriced(candidates, scale, scores, fit.setting), candidates.top_share())
    start = start or _unpriced(candidates, scale, scores, Setting())
    curve = _trace(candidates, evidence, start, _starting_at(start.setting, fit))
    setting = curve.within(budget).setting
    if setting == start.setting:
        return replace(start, curve=curve)
    choice = replace(_unpriced(candidates, scale, scores, setting), curve=curve)
    if setting.price:
        return replace(choice, offsets=candidates.prices(scores, setting).settle_afresh(setting.price))
    return choice


def _starting_at(setting: Setting, fit: Fit) -> Fit:
    """Very even lists take a high price to match. The unit grows with it, so that a budget has higher ones to buy."""
    return fit._replace(setting=setting, unit=max(fit.unit, setting.price / _MOST_UNITS_AT_THE_START))


def for_top_share(candidates: Candidates, evidence: Evidence | None, wanted: float) -> Choice:
    """The most accurate setting that the evidence shows, with the price that brings its top share down to `wanted`."""
    if evidence is None:
        start = _unpriced(candidates, "ranks", scales.by_rank(candidates.lists), Setting())
    else:
        scale, scores, fit = _most_likely(candidates, evidence)
        curve = _trace(candidates, evidence, _unpriced(candidates, scale, scores, fit.setting), fit)
        start = _unpriced(candidates, scale, scores, curve.points[0].setting)
    choice, lowest = _priced_down_to(candidates, start, wanted)
    if choice is None:
        choice, lowest_with_noise = _priced_down_to(candidates, _with_noise(start), wanted)
        lowest = min(lowest, lowest_with_noise)
    if choice is None:
        raise InputError(
            f"These candidates cannot reach a top share of {wanted:g}. It is {candidates.top_share():.3f} now, and the "
            f"lowest that the dial reaches is {lowest:.3f}. Ask for {np.ceil(1000 * lowest) / 1000:g} or more, or give "
            f"each user more candidates: the longest list has {candidates.lists.lengths.max():,}, of which "
            f"{candidates.k} are shown. Nothing was written."
        )
    return choice


def _with_noise(choice: Choice) -> Choice:
    """A price is the same for all users, so it cannot part those who were given the same list. Chance can."""
    noise = _NOISE * np.random.default_rng(0).gumbel(size=len(choice.scores))
    return replace(choice, scores=choice.scores + noise.astype(np.float32), has_noise=True)


def _unpriced(candidates: Candidates, scale: str, scores: np.ndarray, setting: Setting) -> Choice:
    return Choice(scale, scores, setting, setting.offsets(candidates.rows))


def _trace(candidates: Candidates, evidence: Evidence, start: Choice, fit: Fit) -> Curve:
    """It begins at `start` if that clearly beats the given lists, and otherwise at no change."""
    most_valid, most_priced = sample_sizes(candidates.k)
    valid, priced = _sample(evidence.choosers, most_valid), _sample(candidates.lists.with_history, most_priced)
    return trace_pools(
        fit,
        valid_pool=lambda setting: candidates.pool(start.scores, valid),
        priced_pool=lambda setting: candidates.pool(start.scores, priced),
        unchanged_lists=candidates.unchanged(valid),
        targets=evidence.targets[candidates.lists.users[valid]],
        rows=candidates.rows,
        accuracy=evidence.accuracy,
        priced_start=start.offsets,
    )


def _most_likely(candidates: Candidates, evidence: Evidence) -> tuple[str, np.ndarray, Fit]:
    """The reading of the scores, and then the half-life, under which the later likes are most likely."""
    lists, rows, chosen = candidates.lists, candidates.rows, _sample(evidence.choosers, _FIT_LISTS)
    users = lists.users[chosen]
    items = lists.padded(lists.items, chosen, _FIT_WIDTH)
    # An item that its user likes already cannot be picked, whatever its score.
    items[rows.train[np.repeat(users, items.shape[1]), items.ravel()].reshape(items.shape) > 0] = 0
    half_lives: list[float | None] = [None]
    if evidence.may_trend and rows.ages is not None and rows.ages.any():
        half_lives = [share * float(rows.ages.max()) for share in _HALF_LIVES]

    def picks(scores: np.ndarray) -> Picks:
        return Picks(Shortlists(items, lists.padded(scores, chosen, _FIT_WIDTH)), evidence.targets[users], rows)

    usual = half_lives[len(half_lives) // 2]
    scale, scores = max(scales.readings(lists), key=lambda reading: picks(reading[1]).fit(None, usual).likelihood)
    fit = max((picks(scores).fit(None, half_life) for half_life in half_lives), key=lambda fit: fit.likelihood)
    return scale, scores, fit


def _priced_down_to(candidates: Candidates, start: Choice, wanted: float) -> tuple[Choice | None, float]:
    """`start` with about the lowest price that gives the wanted top share, if any does, and the lowest share seen."""
    everyone = candidates.pool(start.scores, candidates.lists.with_history)
    shares = []

    def is_enough(offsets: np.ndarray) -> bool:
        shares.append(top_share_of(everyone.best(offsets), candidates.n_known))
        return shares[-1] <= wanted

    if is_enough(start.offsets):
        return start, min(shares)
    prices, too_low = candidates.prices(start.scores, start.setting), 0.0
    for enough in _PRICES:
        offsets, _ = prices.settle(enough, _ROUNDS)
        if is_enough(offsets):
            break
        too_low = enough
    else:
        return None, min(shares)
    for _ in range(_HALVINGS):
        middle = (too_low + enough) / 2
        tried, _ = prices.settle(middle, _ROUNDS)
        if is_enough(tried):
            enough, offsets = middle, tried
        else:
            too_low = middle
    return replace(start, setting=replace(start.setting, price=enough), offsets=offsets), min(shares)
