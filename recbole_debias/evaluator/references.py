"""Simple recommenders that every result stands beside: a model that cannot beat them is not worth serving."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array

from recbole_debias.config import Config
from recbole_debias.data.fields import LIST_SUFFIX
from recbole_debias.data.held_out import HeldOut
from recbole_debias.data.queries import Queries
from recbole_debias.data.rows import Rows
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.evaluator.lists import rank
from recbole_debias.evaluator.metrics import Scored, scored
from recbole_debias.kernels.memory import reusing_memory
from recbole_debias.kernels.runtime import set_threads
from recbole_debias.model.parts.item_links import TIE_BREAK, Links, LinkSolver, link_solver
from recbole_debias.ranking.blocks import best_items
from recbole_debias.ranking.final_scores import Scorer, as_served, same_for_all

_HALF_LIVES = (1 / 100, 1 / 30, 1 / 10, 1 / 3)  # As shares of the time that training spans.
_CHOICE_USERS = 4096


References = dict[str, Scored]


@reusing_memory()
def measure_references(valid: HeldOut, test: HeldOut) -> References:
    """The test scores of each of `reference_scorers`."""
    config, k = test.config, max(test.config.typed.topk)
    set_threads(config.typed.threads)
    return {
        name: scored(rank([as_served(scorer, config, test.training)], test, k)[0], test)
        for name, scorer in reference_scorers(config, valid.asked, valid.training, test.training)
    }


def reference_scorers(config: Config, valid: Queries, before: Rows, rows: Rows) -> Iterator[tuple[str, Scorer]]:
    """Bestsellers, recent bestsellers where there are times, and plain EASE, each trained on `rows`.

    What they choose is chosen on `valid`, with the same recommender trained on `before`.
    """
    accuracy, device = Accuracy.standing_for(config.typed.valid_metric), config.device
    valid = valid.sample(_CHOICE_USERS)

    def valid_score(scorer: Scorer) -> float:
        assert valid.targets is not None
        [lists] = best_items([as_served(scorer, config, before)], valid, accuracy.k, device)
        return float(accuracy.by_query(lists, valid.targets).mean())

    yield "bestsellers", same_for_all(rows.popularity, device)
    if before.ages is not None and before.ages.any():
        half_life = max(
            (share * before.ages.max() for share in _HALF_LIVES),
            key=lambda half_life: valid_score(same_for_all(before.recent_popularity(half_life), device)),
        )
        yield "recent bestsellers", same_for_all(rows.recent_popularity(half_life), device)

    reg, links = _best_links(
        link_solver(before.train, 0.0, device), lambda one: valid_score(_by_links(one, config, before))
    )
    if rows is not before:
        del links
        links = link_solver(rows.train, 0.0, device).solve(reg)
    yield "EASE", _by_links(links, config, rows)


def _best_links(solver: LinkSolver, score_of: Callable[[Links], float]) -> tuple[float, Links]:
    """λ rises only while the score does, as each value costs a solve."""
    solved = zip(solver.regs, solver.solve_each(solver.regs), strict=True)
    best_reg, best_links = next(solved)
    best_score = score_of(best_links)
    for reg, links in solved:
        score = score_of(links)
        if score <= best_score:
            break
        best_score, best_reg, best_links = score, reg, links
    return best_reg, best_links


def _by_links(links: Links, config: Config, rows: Rows) -> Scorer:
    tie_break = torch.from_numpy(rows.popularity / rows.popularity.max() * TIE_BREAK).float().to(config.device)

    def histories_of(queries: Interaction) -> csr_array:
        if not config.is_sequential:
            return rows.train[queries[config.typed.USER_ID_FIELD].numpy()]
        # The history that a sequential model gets, which may reach past training.
        items = queries[config.typed.ITEM_ID_FIELD + LIST_SUFFIX].numpy()
        query, place = items.nonzero()
        entries = np.ones(len(query), np.float32), (query, items[query, place])
        return csr_array(entries, shape=(len(items), rows.shape[1]))

    return lambda queries: links.scores(histories_of(queries)).add_(tie_break)
