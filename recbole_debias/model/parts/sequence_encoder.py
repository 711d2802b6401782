"""SASRec's transformer over packed histories: no padding is ever computed."""

from typing import Annotated, Any, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from recbole_debias.kernels.attention import attend
from recbole_debias.kernels.dropout import dropout
from recbole_debias.settings.schema import Count, Fraction, Positive, Settings

_WEIGHT_OF_THE_MEAN = 0.75  # Against 1 for the token itself.


class EncoderSettings(Settings):
    """The settings of the transformer."""

    hidden_size: Annotated[Count, Field(le=4096)] = Field(description="Size of every vector.")
    inner_size: Annotated[Count, Field(le=16384)] = Field(description="Width of the transformer's feed-forward.")
    n_layers: Annotated[Count, Field(le=16)] = Field(description="Transformer layers.")
    n_heads: Count = Field(description="Attention heads.")
    hidden_dropout_prob: Fraction = Field(description="Dropout on vectors.")
    attn_dropout_prob: Fraction = Field(description="Dropout on attention.")
    layer_norm_eps: Positive = Field(description="LayerNorm's epsilon.")
    causal: bool = Field(description="An item attends to no later one, so one pass trains all prefixes of a history.")
    branch_scale: Positive = Field(
        description="The factor on what attention and the feed-forward add. A small one slows them against the items."
    )

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.hidden_size % self.n_heads:
            raise ValueError("hidden_size must be a multiple of n_heads")
        return self


class Layer(nn.Module):
    """RecBole's `TransformerLayer`, for packed histories."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        size, inner, eps = settings.hidden_size, settings.inner_size, settings.layer_norm_eps
        self.heads, self.scale = settings.n_heads, settings.branch_scale
        self.rate, self.attention_rate = settings.hidden_dropout_prob, settings.attn_dropout_prob
        self.width, self.causal = settings.MAX_ITEM_LIST_LENGTH, settings.causal
        self.query, self.key, self.value, self.mix = (nn.Linear(size, size) for _ in range(4))
        self.widen, self.narrow = nn.Linear(size, inner), nn.Linear(inner, size)
        self.attention_norm, self.output_norm = nn.LayerNorm(size, eps), nn.LayerNorm(size, eps)

    @torch.no_grad()
    def start_as_mean(self) -> None:
        """Make attention add the history's mean to a token. From random weights, that takes epochs to learn."""
        for linear in (self.value, self.mix):
            linear.weight.diagonal().add_((_WEIGHT_OF_THE_MEAN / self.scale) ** 0.5)

    def forward(self, asking: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
        """`asking` is `tokens`, or only each history's last."""
        q, k, v = (x.unflatten(1, (self.heads, -1)) for x in (self.query(asking), self.key(tokens), self.value(tokens)))
        context = attend(q, k, v, lengths, self.width, self.attention_rate * self.training, self.causal).flatten(1)
        hidden = self.attention_norm(self._added(asking, self.mix(context)))
        return self.output_norm(self._added(hidden, self.narrow(F.gelu(self.widen(hidden)))))

    def _added(self, trunk: Tensor, branch: Tensor) -> Tensor:
        return trunk.add(dropout(branch, self.rate, self.training), alpha=self.scale)


class SequenceEncoder(nn.Module):
    """From a history of items to one vector."""

    layers: Any  # A list of `Layer`.

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.rate, self.causal = settings.hidden_dropout_prob, settings.causal
        self.positions = nn.Embedding(settings.MAX_ITEM_LIST_LENGTH, settings.hidden_size)
        self.norm = nn.LayerNorm(settings.hidden_size, settings.layer_norm_eps)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.n_layers))

    def forward(self, table: Tensor, histories: Tensor, lengths: Tensor) -> Tensor:
        """The output at each history's last position, `[B, d]`."""
        if not (self.causal and self.training):
            tokens, packed_lengths, starts = self._pack(table, histories, lengths)
            *early, last = self.layers
            for layer in early:
                tokens = layer(tokens, tokens, packed_lengths)
            # The last layer computes no other position.
            ends = packed_lengths.cumsum(0) - 1
            outputs = last(tokens.index_select(0, ends), tokens, packed_lengths)
            return outputs.index_select(0, torch.searchsorted(ends, starts))
        is_longest = ~is_prefix_of_next(histories, lengths)
        tokens, packed_lengths, starts = self._pack(table, histories[is_longest], lengths[is_longest])
        for layer in self.layers:
            tokens = layer(tokens, tokens, packed_lengths)
        run = is_longest.cumsum(0) - is_longest.long()
        return tokens.index_select(0, starts[run] + lengths - 1)

    def _pack(self, table: Tensor, histories: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The input vectors end to end, shortest history first; the lengths in that order; and each history's start."""
        lengths, order = lengths.sort(stable=True)
        row, position = (torch.arange(histories.shape[1], device=lengths.device) < lengths[:, None]).nonzero().unbind(1)
        tokens = F.embedding(histories[order[row], position], table) + self.positions(position)
        starts = (lengths.cumsum(0) - lengths)[order.argsort()]
        return dropout(self.norm(tokens), self.rate, self.training), lengths, starts


def is_prefix_of_next(histories: Tensor, lengths: Tensor) -> Tensor:
    """For each history, is it the next one without that one's last item."""
    next_without_last = histories[1:].scatter(1, lengths[1:, None] - 1, 0)
    return F.pad((histories[:-1] == next_without_last).all(1), (0, 1))
