import numpy as np
import pytest
import scipy.sparse as sp
import torch
from helpers import CPU, trained
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from recbole_debias.kernels.adam import adam_rows, adam_rows_torch
from recbole_debias.kernels.attention import attend, attend_torch
from recbole_debias.kernels.cause_gap import scores_and_gaps, scores_and_gaps_torch
from recbole_debias.kernels.distinct import distinct
from recbole_debias.kernels.gated_dot import GatedKeys
from recbole_debias.kernels.gather_dot import gather_dot, gather_dot_torch
from recbole_debias.kernels.graph import Graph, Propagation, propagate, propagate_torch
from recbole_debias.kernels.log_partition import log_partition, log_partition_torch
from recbole_debias.kernels.products import all_products
from recbole_debias.kernels.projections import scores_and_projections, scores_and_projections_torch
from recbole_debias.kernels.runtime import set_threads
from recbole_debias.kernels.sparse import SparseMatrix
from recbole_debias.kernels.take_rows import take_rows
from recbole_debias.kernels.to_length import to_length, to_length_torch
from recbole_debias.kernels.top_k import top_k, top_k_torch
from recbole_debias.trainer.optimizer import RowAdam

pytestmark = pytest.mark.usefixtures("two_threads")
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 1000)
sizes = st.sampled_from([1, 5, 63, 64, 65, 128, 150, 192, 256])  # Around the multiples of a strip.


def value_and_gradient(function, point):
    point = point.clone().requires_grad_()
    value = function(point)
    (value * torch.linspace(-1, 2, value.numel()).view(value.shape)).sum().backward()
    return value.detach(), point.grad


def random_csr(rows, columns, density, seed):
    return sp.csr_array(sp.random(rows, columns, density, "csr", np.float32, np.random.default_rng(seed)))


@pytest.mark.parametrize("margins", [False, True])
@quick
@example(seed=0, causes=2, size=65, columns=1, batch=7, workers=40)
@given(seeds, st.integers(1, 3), sizes, st.integers(1, 4), st.integers(1, 40), st.sampled_from([1, 2, 4, 40]))
def test_gather_dot_matches_torch(margins, seed, causes, size, columns, batch, workers):
    torch.manual_seed(seed)
    vectors = torch.randn(9, causes, size)
    users, items = torch.randint(4, (batch,)), torch.randint(4, 9, (columns + margins, batch))

    def plain(x):
        return torch.einsum("bcd,kbcd->ckb", x[users], x[items[:1]] - x[items[1:]] if margins else x[items])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recbole_debias.kernels.gather_dot.threads", lambda: workers)
        for form in (gather_dot, gather_dot_torch):
            found = value_and_gradient(lambda x, form=form: form(x, users, items, margins), vectors)
            assert_close(found, value_and_gradient(plain, vectors), atol=2e-4, rtol=1e-4)


@quick
@given(seeds, sizes)
def test_to_length_matches_torch(seed, size):
    torch.manual_seed(seed)
    vectors = torch.randn(9, size) + 3
    found, expected = (value_and_gradient(lambda x, f=f: f(x, 2.5), vectors) for f in (to_length, to_length_torch))
    assert_close(found, expected)
    assert_close(found[0].norm(dim=1), torch.full([9], 2.5))
    assert not to_length(torch.zeros(1, size), 2.5).any()


@quick
@given(seeds, sizes, st.integers(1, 3))
def test_gated_products_match_the_sigmoid(seed, size, layers):
    torch.manual_seed(seed)
    (queries, logits), (keys, key_logits) = torch.randn(2, 7, layers, size), torch.randn(2, 5, layers, size)
    logits[0], candidates = 200 * logits[0].sign(), torch.randint(5, (4, 7))
    expected = (queries * keys[candidates] * (0.3 - torch.sigmoid(logits + key_logits[candidates]))).sum(3)
    gated = GatedKeys(keys, key_logits)
    for form in (gated.products, gated.products_torch):
        assert_close(form(queries, logits, candidates, 0.3), expected.permute(1, 2, 0), atol=1e-4, rtol=1e-4)


@quick
@given(seeds, sizes)
def test_scores_and_projections_match_torch(seed, size):
    torch.manual_seed(seed)
    users, items = torch.randint(4, [9]), torch.randint(4, 10, (3, 9))

    def joined(form, rows):
        """The last two rows are the weights."""
        return torch.vstack(form(rows[:10, None], users, items, 4, rows[10:11], rows[11:]))

    rows, forms = torch.randn(12, size), (scores_and_projections, scores_and_projections_torch)
    assert_close(*(value_and_gradient(lambda x, f=f: joined(f, x), rows) for f in forms), atol=1e-4, rtol=1e-4)


def test_a_table_of_another_type_is_refused_not_misread():
    with pytest.raises(TypeError, match="float64"):
        gather_dot(torch.ones(2, 1, 64).double(), torch.tensor([0]), torch.tensor([[1]]))


def propagate_case(seed, size, depth, layer_weight):
    """A graph with lone nodes and hidden links, and the dense matrix of the same product."""
    torch.manual_seed(seed)
    links = (torch.rand(30, 30) < 0.1).float() * (torch.arange(30) > 2)[:, None] * (torch.arange(30) > 2)
    links, hidden = links.maximum(links.T), torch.rand(30, 30) < 0.1
    hidden = hidden | hidden.T
    graph, (before, after) = Graph(sp.csr_array(links.numpy()), CPU), torch.rand(2, 30)
    propagation = Propagation(
        graph, graph.without(hidden[links > 0].nonzero()[:, 0]), depth, layer_weight, before, after
    )
    mean = links * ~hidden / links.sum(1, keepdim=True).clamp(min=1)
    powers = sum(torch.linalg.matrix_power(mean, n) * (1 if n == depth else layer_weight) for n in range(depth + 1))
    vectors, nodes = torch.randn(30, size), torch.randperm(30)[: 1 + seed % 30]
    return (
        vectors,
        nodes,
        propagation,
        value_and_gradient(lambda x: ((after[:, None] * powers * before) @ x)[nodes], vectors),
    )


@quick
@given(seeds, sizes, st.integers(0, 3), st.sampled_from([0.0, 1.0]), st.sampled_from([1, 2, 5]))
def test_propagate_matches_dense_powers(seed, size, depth, layer_weight, workers):
    vectors, nodes, propagation, expected = propagate_case(seed, size, depth, layer_weight)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recbole_debias.kernels.graph.threads", lambda: workers)
        for form, tolerance in ((propagate, 2**-7), (propagate_torch, 1e-5)):
            found = value_and_gradient(lambda x, form=form: form(x, nodes, propagation), vectors)
            assert_close(found, expected, atol=tolerance, rtol=tolerance)


def test_propagate_is_the_same_on_any_number_of_workers_over_many_pieces(monkeypatch):
    torch.manual_seed(0)
    links = random_csr(3000, 3000, 0.005, 0).tolil()
    links[7] = 1  # A node that is linked to all.
    graph, vectors, found = Graph(sp.csr_array(links + links.T), CPU), torch.randn(3000, 70), []
    propagation, nodes = (
        Propagation(graph, graph.without(None), 2, 1.0, *torch.rand(2, 3000)),
        torch.arange(1, 3000, 2),
    )
    for workers in (1, 3):
        monkeypatch.setattr("recbole_debias.kernels.graph.threads", lambda workers=workers: workers)
        found.append(value_and_gradient(lambda x: propagate(x, nodes, propagation), vectors))
    assert_close(*found, atol=0, rtol=0)
    assert_close(
        found[0], value_and_gradient(lambda x: propagate_torch(x, nodes, propagation), vectors), atol=2**-7, rtol=2**-7
    )


def test_the_gradient_of_a_propagation_needs_no_transpose(monkeypatch):
    monkeypatch.delattr(SparseMatrix, "_transposed_copy")
    vectors, nodes, propagation, expected = propagate_case(seed=7, size=5, depth=2, layer_weight=1.0)
    assert_close(value_and_gradient(lambda x: propagate_torch(x, nodes, propagation), vectors), expected)


@pytest.mark.parametrize(("model", "backbone"), [("DICE", "MF"), ("DTDN", "LightGCN")])
def test_plain_torch_trains_and_ranks_alike_without_the_tricks(monkeypatch, clicks, model, backbone):
    def losses_and_recall():
        trainer, test = trained(model, clicks, backbone=backbone, epochs=1)
        return sum(trainer.history[0]["losses"].values()), trainer.evaluate(test)["recall@20"]

    def broken(*arguments):
        raise AssertionError("A trick was used.")

    expected = losses_and_recall()
    tricks = ["adam._adam", "cause_gap._forward", "distinct._distinct", "gather_dot._forward", "graph._place"]
    for trick in [*tricks, "products._ONEDNN_LINEAR", "take_rows._take"]:
        monkeypatch.setattr(f"recbole_debias.kernels.{trick}", broken)
    monkeypatch.setenv("RECBOLE_DEBIAS_PLAIN_TORCH", "1")
    assert losses_and_recall() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("has_onednn", [True, False])
@pytest.mark.parametrize("queries", [1, 31, 32, 300])
def test_all_products_match_torch(monkeypatch, queries, has_onednn):
    if not has_onednn:
        monkeypatch.setattr("recbole_debias.kernels.products._ONEDNN_LINEAR", None)
    torch.manual_seed(0)
    left, right = torch.randn(65, queries).T, torch.randn(130, 70, requires_grad=True)[:, :65]
    assert_close(all_products(left, right), (left @ right.T).detach(), atol=1e-4, rtol=1e-4)


@quick
@given(seeds, st.integers(0, 3))
def test_sparse_products_match_dense(seed, depth):
    torch.manual_seed(seed)
    matrix, dense = random_csr(12, 12, 0.3, seed), torch.randn(12, 5)
    ours, full = SparseMatrix(matrix, CPU), torch.from_numpy(matrix.toarray())
    assert_close(value_and_gradient(lambda x: ours @ x, dense), value_and_gradient(lambda x: full @ x, dense))
    powers = sum(torch.linalg.matrix_power(full, n) for n in range(depth + 1))
    assert_close(
        value_and_gradient(lambda x: ours.power_sum(x, depth), dense),
        value_and_gradient(lambda x: powers @ x, dense),
        atol=1e-4,
        rtol=1e-4,
    )
    assert_close(
        value_and_gradient(lambda x: ours.power_sum(x, 2, lower_weight=0.5), dense),
        value_and_gradient(lambda x: 0.5 * (x + full @ x) + full @ full @ x, dense),
        atol=1e-4,
        rtol=1e-4,
    )
    squared = ours.with_values(ours.values**2)
    assert_close(value_and_gradient(lambda x: squared @ x, dense), value_and_gradient(lambda x: full**2 @ x, dense))


@quick
@given(st.lists(st.integers(0, 127), min_size=1, max_size=200))
def test_distinct_matches_unique(ids):
    assert_close(distinct(torch.tensor(ids), 128), torch.unique(torch.tensor(ids), return_inverse=True))


@quick
@given(seeds, st.integers(1, 20), sizes)
def test_take_rows_matches_indexing(seed, count, size):
    torch.manual_seed(seed)
    table, rows = torch.randn(20, size), torch.randperm(20)[:count]
    assert torch.equal(take_rows(table, rows), table[rows])


@quick
@given(seeds, sizes, st.sampled_from([1, 2]), st.sampled_from([(6, 2), (12, 1)]))
def test_scores_and_gaps_match_torch(seed, size, power, shape):
    torch.manual_seed(seed)
    vectors = torch.randn(*shape, size).round(decimals=1)  # Some gaps are 0, where |x| has no slope.
    ids = torch.randint(3, (7,)), torch.randint(3, 6, (2, 7))

    def joined(form):
        return value_and_gradient(lambda x: torch.cat([one.flatten() for one in form(x, *ids, True, power)]), vectors)

    assert_close(joined(scores_and_gaps), joined(scores_and_gaps_torch), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("bfloat16", "scale", "tolerance"), [(False, 1, 1e-4), (False, 30, 1e-3), (True, 0.5, 0.02)])
def test_log_partition_matches_torch_over_several_blocks(monkeypatch, bfloat16, scale, tolerance):
    monkeypatch.setattr("recbole_debias.kernels.log_partition._CELLS_A_BLOCK", 1)
    torch.manual_seed(0)
    both, weights = scale * torch.randn(200, 8), torch.rand(150)
    expected = value_and_gradient(lambda x: log_partition_torch(x[:150], x[150:], weights), both)
    with torch.autocast("cpu", enabled=bfloat16):
        found = value_and_gradient(lambda x: log_partition(x[:150], x[150:], weights), both)
    assert_close(found, expected, atol=tolerance * scale, rtol=tolerance)


@quick
@given(seeds, st.lists(st.integers(1, 6), min_size=1, max_size=8).map(sorted), st.booleans())
def test_attention_matches_one_sequence_at_a_time(seed, lengths, last_only):
    torch.manual_seed(seed)
    qkv, ends = torch.randn(3, sum(lengths), 2, 4), torch.tensor(lengths).cumsum(0) - 1
    asked = ends if last_only else slice(None)

    def one_by_one(x):
        pieces = (piece.transpose(1, 2) for piece in x.split(lengths, 1))
        return torch.cat([((q @ k.mT / 2).softmax(2) @ v).transpose(0, 1) for q, k, v in pieces])[asked]

    for form in (attend, attend_torch):
        found = value_and_gradient(lambda x, f=form: f(x[0][asked], x[1], x[2], torch.tensor(lengths), 7, 0), qkv)
        assert_close(found, value_and_gradient(one_by_one, qkv), atol=1e-4, rtol=1e-4)


@quick
@given(seeds, st.sampled_from([2, 7, 127, 129, 700]), st.sampled_from([1, 5, 20, 50, 140]), st.booleans())
def test_top_k_matches_a_full_sort(seed, items, k, ties):
    torch.manual_seed(seed)
    scores = torch.randint(4, (20, items)).float() if ties else torch.randn(20, items)
    hidden, rows = random_csr(6, items, 0.3, seed), np.arange(20) % 6
    expected = np.zeros((20, k), int)
    for b in range(20):
        allowed = sorted(set(range(1, items)) - set(hidden[[rows[b]]].indices), key=lambda i: (-scores[b, i], i))[:k]
        expected[b, : len(allowed)] = allowed
    ours, plain = top_k(scores.clone(), hidden, rows, k), top_k_torch(scores.clone(), hidden, rows, k)
    assert (ours[0] == expected).all()
    assert (ours[1] == plain[1]).all()
    assert ties or (plain[0] == expected).all()


@pytest.mark.parametrize("form", [adam_rows, adam_rows_torch])
def test_row_adam_on_looked_up_rows_is_sparse_adam(monkeypatch, form):
    monkeypatch.setattr("recbole_debias.trainer.optimizer.adam_rows", form)
    torch.manual_seed(0)
    table = torch.nn.Parameter(torch.randn(10, 19))
    reference = torch.nn.Parameter(table.detach().clone())
    ours, optimizer = (
        RowAdam([table], table, 0.05, (0.8, 0.99), 0.1),
        torch.optim.SparseAdam([reference], 0.05, (0.8, 0.99)),
    )
    for number in range(1, 13):
        rows = torch.randperm(10)[: 10 if number == 12 else 3]
        gradient = torch.randn(len(rows), 19)
        decayed = gradient + 0.1 * reference.detach()[rows]
        reference.grad = torch.sparse_coo_tensor(rows[None], decayed, reference.shape, check_invariants=True)
        optimizer.step()
        ours.lookup(rows).backward(gradient)
        ours.step()
    assert_close(table, reference, atol=1e-4, rtol=1e-4)


def test_the_average_looks_at_every_few_steps_and_the_last_and_its_span_grows_to_its_limit():
    weight = torch.nn.Parameter(torch.zeros(1, 1))
    optimizer = RowAdam([weight], weight, 1.0, (0.0, 0.0), 0.0)  # Each step adds 1.
    optimizer.average_over(0.01, 240)  # A span of 2.4 steps, and a look at every sixth.
    for _ in range(13):
        weight.grad = -torch.ones(1, 1)
        optimizer.step()
    at_6 = 6 * (1 - (1 / 3) ** 6)  # A quarter of 6 steps is a span of 1.5.
    at_12 = 12 + (at_6 - 12) * (7 / 12) ** 6
    with optimizer.averaged():
        assert weight.item() == pytest.approx(13 + (at_12 - 13) * 7 / 12)
    assert weight.item() == pytest.approx(13)


@pytest.mark.parametrize("is_table", [False, True])
def test_row_adam_on_dense_gradients_is_adam_and_puts_the_weights_back(is_table):
    torch.manual_seed(0)
    set_threads(2)
    ours, reference = torch.nn.Linear(4, 3), torch.nn.Linear(4, 3)
    reference.load_state_dict(ours.state_dict())
    row_adam = RowAdam(ours.parameters(), ours.weight if is_table else None, 0.01, (0.9, 0.999), 0.05)
    row_adam.average_over(2, 1)
    average = 0
    adam = torch.optim.Adam(reference.parameters(), 0.01, weight_decay=0.05)
    for step, inputs in enumerate(torch.randn(12, 6, 4), 1):
        for layer, optimizer in ((ours, row_adam), (reference, adam)):
            optimizer.zero_grad()
            layer(inputs).square().sum().backward()
            optimizer.step()
        average += (reference.weight.detach() - average) / np.clip(step / 4, 1, 2)
    with row_adam.averaged():
        assert_close(ours.weight.detach(), average)
    assert_close(ours.state_dict(), reference.state_dict())
