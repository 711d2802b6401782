"""SASRec's transformer, bidirectional, over packed histories: no padding is ever computed."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_debias.config import Config
from recbole_debias.kernels.dropout import dropout


class Layer(nn.Module):
    """RecBole's `TransformerLayer`, for histories in groups of equal length."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        size, inner, eps = config["hidden_size"], config["inner_size"], config["layer_norm_eps"]
        self.heads, self.rate, self.attention_rate = (
            config["n_heads"],
            config["hidden_dropout_prob"],
            config["attn_dropout_prob"],
        )
        self.query, self.key, self.value, self.mix = (nn.Linear(size, size) for _ in range(4))
        self.widen, self.narrow = nn.Linear(size, inner), nn.Linear(inner, size)
        self.attention_norm, self.output_norm = nn.LayerNorm(size, eps), nn.LayerNorm(size, eps)

    def forward(self, asking: Tensor, tokens: Tensor, groups: list[tuple[int, int]]) -> Tensor:
        """`asking` is `tokens`, or only each history's last. A group is a number of histories and their length."""
        sizes = [count * length for count, length in groups]
        asked = sizes if asking is tokens else [count for count, _ in groups]
        # Heads first, so that a group's slice is one batch of matrices.
        q, k, v = (
            x.unflatten(1, (self.heads, -1)).transpose(0, 1)
            for x in (self.query(asking), self.key(tokens), self.value(tokens))
        )
        pieces = zip(
            groups, (q * q.shape[2] ** -0.5).split(asked, 1), k.split(sizes, 1), v.split(sizes, 1), strict=True
        )
        context = (
            torch.cat([self._attend(count, *piece) for (count, _), *piece in pieces], 1).transpose(0, 1).flatten(1)
        )
        hidden = self.attention_norm(asking + dropout(self.mix(context), self.rate, self.training))
        return self.output_norm(hidden + dropout(self.narrow(F.gelu(self.widen(hidden))), self.rate, self.training))

    def _attend(self, count: int, *pieces: Tensor) -> Tensor:
        q, k, v = (piece.reshape(self.heads * count, -1, piece.shape[2]) for piece in pieces)
        attention = dropout(torch.bmm(q, k.mT).softmax(2), self.attention_rate, self.training)
        return torch.bmm(attention, v).view(self.heads, -1, v.shape[2])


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
        distinct, counts = lengths.unique_consecutive(return_counts=True)
        groups = list(zip(counts.tolist(), distinct.tolist(), strict=True))
        row, position = (torch.arange(histories.shape[1], device=lengths.device) < lengths[:, None]).nonzero().unbind(1)
        tokens = F.embedding(histories[order[row], position], table) + self.positions(position)
        tokens = dropout(self.norm(tokens), self.rate, self.training)
        *early, last = self.layers
        for layer in early:
            tokens = layer(tokens, tokens, groups)
        return last(tokens.index_select(0, lengths.cumsum(0) - 1), tokens, groups).index_select(0, order.argsort())
