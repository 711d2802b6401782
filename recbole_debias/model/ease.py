"""EASE (Steck, WWW 2019) with a popularity discount: the `PopEASE` model, and the item prior of the others.

X' = diag(count^-e) X;   P = (X'ᵀX' + λI)^-1;   B = -P / diag(P) by column, with a zero diagonal
score = (X B)_ui · max(p_i, 1)^-a
"""

from collections.abc import Callable

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from recbole_debias.config import Config
from recbole_debias.config.schema import Candidates, Group, Share
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError, require_memory
from recbole_debias.kernels.sparse import SparseMatrix
from recbole_debias.model.base import Choices, Judge, grid

_COPIES = 4  # The Gram matrix, its factor, its inverse and a transposed copy.


class EaseSettings(Group):
    ease_reg: Candidates = Field(description="PopEASE's λ: candidates.")
    ease_discount: Candidates = Field(description="PopEASE's exponent of the popularity discount: candidates.")
    ease_user_exponent: Share = Field(description="A user's row is scaled by their count to minus this power.")


class ItemLinks:
    def __init__(self, config: Config, rows: Rows) -> None:
        n_items = rows.shape[1]
        require_memory(
            _COPIES * 4 * n_items**2,
            f"PopEASE's item-by-item matrix for {n_items - 1:,} items",
            "Drop rare items with item_inter_num_interval, or use an embedding model without the item prior.",
        )
        self.config, self.rows, self.device = config, rows, config["device"]
        self.counts = torch.from_numpy(np.maximum(rows.popularity, 1)).to(self.device, torch.float32)
        self._gram: Tensor | None = None
        self._links: tuple[float, Tensor] | None = None
        self._last: tuple[Tensor, Tensor, Tensor] | None = None

    def first_choices(self) -> Choices:
        return {name: self.config[name][0] for name in ("ease_reg", "ease_discount")}

    def choose(self, judge: Judge) -> Choices:
        """λ and a interact, so every pair is tried; one λ at a time, to hold one matrix at a time."""
        groups = [
            grid({"ease_reg": [reg], "ease_discount": self.config["ease_discount"]}) for reg in self.config["ease_reg"]
        ]
        scored = [pair for group in groups for pair in zip(judge(group), group, strict=True)]
        return max(scored, key=lambda pair: pair[0])[1]

    def _gram_matrix(self) -> Tensor:
        if self._gram is None:
            train, activity = self.rows.train, self.rows.activity
            weighted = train.copy()
            weighted.data = np.repeat(
                np.maximum(activity, 1) ** (-2.0 * self.config["ease_user_exponent"]), activity
            ).astype(np.float32)
            by_item = train.T.tocsr()
            self._gram = torch.empty(len(self.counts), len(self.counts), device=self.device)
            for start in range(0, len(self.counts), 1024):
                self._gram[start : start + 1024] = torch.from_numpy(
                    (by_item[start : start + 1024] @ weighted).toarray()
                )
        return self._gram

    def links(self, reg: float) -> Tensor:
        if self._links is None or self._links[0] != reg:
            self._links = self._last = None
            matrix = self._gram_matrix().clone()
            matrix.diagonal().add_(reg)
            matrix, failed = torch.linalg.cholesky_ex(matrix)
            if failed:
                raise InputError(f"Bad value {reg:g} for 'ease_reg': it is too small to make the matrix invertible.")
            matrix = torch.cholesky_inverse(matrix).contiguous()
            self._links = reg, matrix.div_(-matrix.diagonal()).fill_diagonal_(0)
        return self._links[1]

    def score_users(self, choices: Choices, histories: csr_array | None) -> Callable[[Tensor], Tensor]:
        links, discount = self.links(choices["ease_reg"]), self.counts ** -choices["ease_discount"]
        known = self.rows.train if histories is None else histories

        def score(users: Tensor) -> Tensor:
            # A search asks for the same block once for each candidate.
            if self._last is None or self._last[0] is not users or self._last[1] is not links or histories is not None:
                self._last = users, links, SparseMatrix(known[users.cpu().numpy()], self.device).multiply(links)
            return self._last[2] * discount

        return score
