"""Each item's nearest items, and a ridge regression of the item on them alone.

G = XᵀWX is the Gram matrix of the items. It is never held whole: a row is summed from `by_item` (Xᵀ) and `by_user`
(WX) when it is needed. Any order of items is right, and the most popular first is fastest.
"""

import itertools
import math

import numpy as np
from scipy.sparse import csr_array

from recbole_debias.kernels.csr import Csr
from recbole_debias.kernels.runtime import parallel, prange, serial, threads

_FLOATS_A_ROUND = 2**25
_MOST_ROUNDS = 16  # Each round may read all rows again, so on large catalogues rounds grow instead of multiplying.
_TOLERANCE = 1e-3  # Of the residual, relative to the right-hand side.


def nearest_items(by_item: Csr, by_user: Csr, scale: np.ndarray, most: np.ndarray) -> csr_array:
    """For each item j, find the other items i with the highest positive `G_ij * scale[i]`.

    Args:
        by_item: Xᵀ, `[items, users]`.
        by_user: WX, `[users, items]`.
        scale: Each item's factor in that comparison, `[items]`.
        most: The most neighbours that each item may have, `[items]`.

    Returns:
        A matrix, `[items, items]`, whose row j holds `G_ij` for those items i, in order of i.
    """
    starts = np.concatenate([[0], np.cumsum(most, dtype=np.int64)])
    nearest = Csr(starts, np.zeros(starts[-1], np.uint32), np.zeros(starts[-1], np.float32))
    _nearest_items(by_item, by_user, scale.astype(np.float32), nearest, threads())
    matrix = nearest.to_scipy(len(most), len(most))
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def regress_on_nearest(by_item: Csr, by_user: Csr, nearest: csr_array, ridge: np.ndarray) -> np.ndarray:
    """For each item j, with nearest items N, solve the system `(G_NN + diag(ridge_N)) w = G_Nj`.

    Items are solved in rounds, to hold only some of the matrices `G_NN` at a time.

    Args:
        by_item: Xᵀ, `[items, users]`.
        by_user: WX, `[users, items]`, with each user's items in order.
        nearest: The result of `nearest_items`.
        ridge: Each item's penalty, `[items]`.

    Returns:
        The weights w of all items, `[entries]`, in the order of the entries of `nearest`.
    """
    sizes = np.diff(nearest.indptr).astype(np.int64)
    # Only the lower triangle of each matrix is kept. Laid end to end, the triangles would have these bounds.
    triangle_ends = np.cumsum(sizes * (sizes + 1) // 2)
    triangle_starts = np.concatenate([[0], triangle_ends])
    n_floats = triangle_ends[-1]
    rounds = min(math.ceil(n_floats / _FLOATS_A_ROUND), _MOST_ROUNDS)
    round_starts = np.searchsorted(triangle_ends, np.linspace(0, n_floats, rounds + 1), side="right")
    triangles = np.empty(np.diff(triangle_starts[round_starts]).max(initial=0), np.float32)
    weights = np.empty(nearest.nnz, np.float32)
    ridge = ridge.astype(np.float32)
    for start, end in itertools.pairwise(round_starts):
        of_round = nearest[start:end]
        systems = Csr.of(of_round)
        systems_by_item = Csr.of(of_round.T.tocsr())
        places = triangle_starts[start:end] - triangle_starts[start]
        _fill_triangles(by_item, by_user, systems, systems_by_item, places, triangles, threads())
        _solve_all(systems, places, triangles, ridge, weights[nearest.indptr[start] : nearest.indptr[end]], threads())
    return weights


@serial
def _add_gram_row(by_item: Csr, by_user: Csr, item: int, last: int, row: np.ndarray, touched: np.ndarray) -> int:
    """Add `G[item, : last + 1]` to `row`, which is zero. Lists the entries set in `touched`, and returns how many."""
    count = 0
    for n in range(by_item.starts[item], by_item.starts[item + 1]):
        user, weight = by_item.columns[n], by_item.values[n]
        entries = slice(by_user.starts[user], by_user.starts[user + 1])
        others, values = by_user.columns[entries], by_user.values[entries]
        for m in range(len(others)):
            other = others[m]
            if other > last:
                break
            before = row[other]
            after = before + weight * values[m]
            row[other] = after
            # Without a branch, which would often be mispredicted: an entry that is not new is written over.
            touched[count] = other
            count += (before == 0) & (after > 0)
    return count


@parallel
def _nearest_items(by_item: Csr, by_user: Csr, scale: np.ndarray, nearest: Csr, jobs: int) -> None:
    for job in prange(jobs):
        _nearest_of_job(by_item, by_user, scale, nearest, np.int64(job), jobs)


@serial
def _nearest_of_job(by_item: Csr, by_user: Csr, scale: np.ndarray, nearest: Csr, job: int, jobs: int) -> None:
    """Fill every `jobs`-th row of `nearest`, from row `job` on. Places that an item cannot fill stay 0."""
    n_items = len(scale)
    row, closeness = np.zeros(n_items, np.float32), np.zeros(n_items, np.float32)
    touched = np.zeros(n_items + 1, np.uint32)
    for item in range(job, n_items, jobs):
        count = _add_gram_row(by_item, by_user, item, n_items, row, touched)
        row[item] = 0
        for n in range(count):
            closeness[n] = row[touched[n]] * scale[touched[n]]
        place, end = nearest.starts[item], nearest.starts[item + 1]
        room = end - place
        bound = np.float32(0)  # The closeness of the last item that there is room for.
        if 0 < room < count:
            bound = np.partition(closeness[:count], count - room)[count - room]
        for takes_ties in (False, True):  # Items at the bound get the room that the closer ones leave.
            for n in range(count):
                is_taken = closeness[n] == bound if takes_ties else closeness[n] > bound
                if is_taken and place < end:
                    nearest.columns[place], nearest.values[place] = touched[n], row[touched[n]]
                    place += 1
        for n in range(count):
            row[touched[n]] = 0


@parallel
def _fill_triangles(
    by_item: Csr, by_user: Csr, systems: Csr, systems_by_item: Csr, places: np.ndarray, triangles: np.ndarray, jobs: int
) -> None:
    for job in prange(jobs):
        _fill_of_job(by_item, by_user, systems, systems_by_item, places, triangles, np.int64(job), jobs)


@serial
def _fill_of_job(
    by_item: Csr,
    by_user: Csr,
    systems: Csr,
    systems_by_item: Csr,
    places: np.ndarray,
    triangles: np.ndarray,
    job: int,
    jobs: int,
) -> None:
    """Sum every `jobs`-th item's row of G, and copy it into the triangle of each system that has the item.

    A system's lower triangle starts at `triangles[places[system]]`, and is stored line by line.
    """
    n_items = len(systems_by_item.starts) - 1
    row, touched = np.zeros(n_items, np.float32), np.zeros(n_items + 1, np.uint32)
    for item in range(job, n_items, jobs):
        systems_of_item = systems_by_item.columns[systems_by_item.starts[item] : systems_by_item.starts[item + 1]]
        if len(systems_of_item) == 0:
            continue
        count = _add_gram_row(by_item, by_user, item, item, row, touched)
        for system in systems_of_item:
            members = systems.columns[systems.starts[system] : systems.starts[system + 1]]
            line = np.searchsorted(members, np.uint32(item))
            triangle_row = triangles[places[system] + line * (line + 1) // 2 :]
            for n in range(line + 1):
                triangle_row[n] = row[members[n]]
        for n in range(count):
            row[touched[n]] = 0


@parallel
def _solve_all(
    systems: Csr, places: np.ndarray, triangles: np.ndarray, ridge: np.ndarray, weights: np.ndarray, jobs: int
) -> None:
    """Fill `weights` with the solution of each system, whose right-hand side is its row of `systems`."""
    for job in prange(jobs):
        for system in range(job, len(places), jobs):
            start, end = systems.starts[system], systems.starts[system + 1]
            matrix = _full_matrix(triangles[places[system] :], ridge, systems.columns[start:end])
            _conjugate_gradients(matrix, systems.values[start:end], weights[start:end])


@serial
def _full_matrix(triangle: np.ndarray, ridge: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The symmetric matrix of a lower triangle, with the members' ridge added to its diagonal."""
    matrix = np.empty((len(members), len(members)), np.float32)
    for line in range(len(members)):
        triangle_row = triangle[line * (line + 1) // 2 :]
        for n in range(line + 1):
            matrix[line, n] = matrix[n, line] = triangle_row[n]
        matrix[line, line] += ridge[members[line]]
    return matrix


@serial
def _conjugate_gradients(matrix: np.ndarray, target: np.ndarray, solution: np.ndarray) -> None:
    """Solve `matrix @ solution = target`. Scaled by the diagonal, a few steps do, at less cost than a factorisation."""
    size = len(target)
    residual = target.copy()
    direction = np.zeros(size, np.float32)
    image = np.zeros(size, np.float32)  # matrix @ direction
    solution[:] = 0
    first_error = last_error = 0.0
    for step in range(size):
        error = 0.0
        for n in range(size):
            error += residual[n] * residual[n] / matrix[n, n]
        if step == 0:
            first_error = last_error = error
        if error <= _TOLERANCE**2 * first_error:
            break
        for n in range(size):
            direction[n] = residual[n] / matrix[n, n] + error / last_error * direction[n]
            image[n] = 0
        for line in range(size):  # As a sum of rows, which vectorises without reordering additions.
            matrix_row, factor = matrix[line], direction[line]
            for n in range(size):
                image[n] += factor * matrix_row[n]
        curvature = 0.0
        for n in range(size):
            curvature += direction[n] * image[n]
        for n in range(size):
            solution[n] += error / curvature * direction[n]
            residual[n] -= error / curvature * image[n]
        last_error = error
