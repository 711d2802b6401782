"""SASRec's transformer, bidirectional, over packed histories: no padding is ever computed."""

from typing import Annotated, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from recbole_debias.kernels.attention import attend
from recbole_debias.kernels.dropout import dropout
from recbole_debias.settings.schema import Count, Fraction, Positive, Settings


class EncoderSettings(Settings):
    """The settings of the transformer."""

    hidden_size: Annotated[Count, Field(le=4096)] = Field(description="Size of every vector.")
    inner_size: Annotated[Count, Field(le=16384)] = Field(description="Width of the transformer's feed-forward.")
    n_layers: Annotated[Count, Field(le=16)] = Field(description="Transformer layers.")
    n_heads: Count = Field(description="Attention heads.")
    hidden_dropout_prob: Fraction = Field(description="Dropout on vectors.")
    attn_dropout_prob: Fraction = Field(description="Dropout on attention.")
    layer_norm_eps: Positive = Field(description="LayerNorm's epsilon.")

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
        self.heads = settings.n_heads
        self.rate, self.attention_rate = settings.hidden_dropout_prob, settings.attn_dropout_prob
        self.width = settings.MAX_ITEM_LIST_LENGTH
        self.query, self.key, self.value, self.mix = (nn.Linear(size, size) for _ in range(4))
        self.widen, self.narrow = nn.Linear(size, inner), nn.Linear(inner, size)
        self.attention_norm, self.output_norm = nn.LayerNorm(size, eps), nn.LayerNorm(size, eps)

    def forward(self, asking: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
        """`asking` is `tokens`, or only each history's last."""
        q, k, v = (x.unflatten(1, (self.heads, -1)) for x in (self.query(asking), self.key(tokens), self.value(tokens)))
        context = attend(q, k, v, lengths, self.width, self.attention_rate * self.training).flatten(1)
        hidden = self.attention_norm(asking + dropout(self.mix(context), self.rate, self.training))
        return self.output_norm(hidden + dropout(self.narrow(F.gelu(self.widen(hidden))), self.rate, self.training))


class SequenceEncoder(nn.Module):
    """From a history of items to one vector."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.rate = settings.hidden_dropout_prob
        self.positions = nn.Embedding(settings.MAX_ITEM_LIST_LENGTH, settings.hidden_size)
        self.norm = nn.LayerNorm(settings.hidden_size, settings.layer_norm_eps)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.n_layers))

    def forward(self, table: Tensor, histories: Tensor, lengths: Tensor) -> Tensor:
        """The output at each history's last position, `[B, d]`. The last layer computes no other."""
        lengths, order = lengths.sort(stable=True)
        row, position = (torch.arange(histories.shape[1], device=lengths.device) < lengths[:, None]).nonzero().unbind(1)
        tokens = F.embedding(histories[order[row], position], table) + self.positions(position)
        tokens = dropout(self.norm(tokens), self.rate, self.training)
        *early, last = self.layers
        for layer in early:
            tokens = layer(tokens, tokens, lengths)
        return last(tokens.index_select(0, lengths.cumsum(0) - 1), tokens, lengths).index_select(0, order.argsort())
