"""Attention within each of many short sequences that are packed end to end, shortest first."""

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_debias.kernels.dropout import dropout


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, width: int, rate: float, causal: bool = False
) -> Tensor:
    """Scaled dot-product attention, in which a query sees all the tokens of its own sequence and no others.

    Args:
        queries: One for each token, `[tokens, heads, size]`, or one for each sequence, `[sequences, heads, size]`.
        keys: `[tokens, heads, size]`.
        values: `[tokens, heads, size]`.
        lengths: The number of tokens in each sequence, in ascending order, `[sequences]`.
        width: A length that no sequence exceeds.
        rate: The share of attention weights to drop.
        causal: Whether a token sees no later ones. The one query of a whole sequence sees them all.

    Returns:
        Each query's weighted mean of values, in the shape of `queries`.
    """
    if not queries.is_cpu:
        return attend_torch(queries, keys, values, lengths, width, rate, causal)
    # The sequences of one length are a group. Each group is one batch of matrices, so nothing is padded.
    group_lengths, group_sequences = lengths.unique_consecutive(return_counts=True)
    group_tokens = (group_sequences * group_lengths).tolist()
    group_queries = group_tokens if len(queries) == len(keys) else group_sequences.tolist()
    with torch.autocast("cpu", enabled=False):  # Products of ever new shapes are slow to set up in bfloat16.
        groups = zip(
            _split_by_group(queries * queries.shape[2] ** -0.5, group_queries),
            _split_by_group(keys, group_tokens),
            _split_by_group(values, group_tokens),
            group_sequences.tolist(),
            strict=True,
        )
        attended = [_attend_group(*group, rate=rate, causal=causal) for group in groups]
        return torch.cat(attended, dim=1).transpose(0, 1)


def _split_by_group(vectors: Tensor, counts: list[int]) -> tuple[Tensor, ...]:
    """`[rows, heads, size]` as a float32 `[heads, count, size]` for each count."""
    return vectors.float().transpose(0, 1).split(counts, dim=1)


def _attend_group(
    queries: Tensor, keys: Tensor, values: Tensor, n_sequences: int, *, rate: float, causal: bool
) -> Tensor:
    """Attention in sequences of one length. The three inputs and the result are `[heads, rows, size]`."""
    heads, _, size = queries.shape
    batched = (heads * n_sequences, -1, size)
    scores = torch.bmm(queries.reshape(batched), keys.reshape(batched).mT)
    if causal and scores.shape[1] > 1:
        scores += scores.new_full(scores.shape[1:], -torch.inf).triu_(1)
    weights = dropout(scores.softmax(2), rate, training=True)
    return torch.bmm(weights, values.reshape(batched)).view(heads, -1, size)


def attend_torch(
    queries: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, width: int, rate: float, causal: bool = False
) -> Tensor:
    """`attend` as one batch that is padded to `width`: on a GPU, many small products cost more than the padding."""
    is_token = torch.arange(width, device=lengths.device) < lengths[:, None]
    places = is_token.flatten().nonzero_static(size=len(keys))[:, 0]  # With the size given, the GPU is not waited for.
    has_query_per_token = len(queries) == len(keys)

    def padded(tokens: Tensor) -> Tensor:
        """`[tokens, heads, size]` as `[sequences, heads, width, size]`."""
        rows = tokens.new_zeros(is_token.numel(), *tokens.shape[1:]).index_copy(0, places, tokens)
        return rows.unflatten(0, is_token.shape).transpose(1, 2)

    is_seen = is_token[:, None, None]
    if causal and has_query_per_token:
        is_seen = is_seen.expand(-1, -1, width, -1).tril()
    attended = F.scaled_dot_product_attention(
        padded(queries) if has_query_per_token else queries[:, :, None],
        padded(keys),
        padded(values),
        attn_mask=is_seen,
        dropout_p=rate,
    )
    attended = attended.transpose(1, 2).flatten(0, 1)
    return attended.index_select(0, places) if has_query_per_token else attended
