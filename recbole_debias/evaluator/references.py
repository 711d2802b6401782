"""Simple recommenders that every result stands beside: a model that cannot beat them is not worth serving."""

from collections.abc import Iterator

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
from recbole_debias.model.parts.item_links import TIE_BREAK, Links, link_solver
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

    solver = link_solver(before.train, 0.0, device)
    best_score = -np.inf
    for next_reg in solver.regs:
        next_links = solver.solve(next_reg)
        score = valid_score(_by_links(next_links, config, before))
        if score <= best_score:  # Past the peak; each further λ would cost another solve.
            break
        best_score, reg, links = score, next_reg, next_links
    del next_links
    if rows is not before:
        del solver, links
        links = link_solver(rows.train, 0.0, device).solve(reg)
    yield "EASE", _by_links(links, config, rows)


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
