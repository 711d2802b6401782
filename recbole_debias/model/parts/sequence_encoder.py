"""SASRec's transformer, bidirectional, over packed histories: no padding is ever computed."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_debias.config import Config
from recbole_debias.kernels.attention import attend
from recbole_debias.kernels.dropout import dropout


class Layer(nn.Module):
    """RecBole's `TransformerLayer`, for packed histories."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        size, inner, eps = config["hidden_size"], config["inner_size"], config["layer_norm_eps"]
        self.heads, self.rate, self.attention_rate = (
            config["n_heads"],
            config["hidden_dropout_prob"],
            config["attn_dropout_prob"],
        )
        self.width = config["MAX_ITEM_LIST_LENGTH"]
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
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.rate = config["hidden_dropout_prob"]
        self.positions = nn.Embedding(config["MAX_ITEM_LIST_LENGTH"], config["hidden_size"])
        self.norm = nn.LayerNorm(config["hidden_size"], config["layer_norm_eps"])
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["n_layers"]))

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
