"""Each item's nearest items, and a ridge regression of the item on them alone.

G = XᵀWX is the Gram matrix of the items. A row is summed from `by_item` (Xᵀ) and `by_user` (WX) when it is needed.
Any order of items is right, and the most popular first is fastest. An item's result is the same in any block.
"""

import numpy as np
from scipy.sparse import csr_array

from recbole_debias.kernels.csr import Csr
from recbole_debias.kernels.runtime import parallel, prange, serial, threads

_TOLERANCE = 1e-3  # Of the residual, relative to the right-hand side.


def nearest_items(by_item: Csr, by_user: Csr, scale: np.ndarray, most: np.ndarray, items: slice) -> csr_array:
    """For each item j of a block, find the other items i with the highest positive `G_ij * scale[i]`.

    Args:
        by_item: Xᵀ, `[items, users]`.
        by_user: WX, `[users, items]`.
        scale: Each item's factor in that comparison, `[items]`.
        most: The most neighbours that each item may have, `[items]`.
        items: The block.

    Returns:
        A matrix, `[block, items]`, whose row for j holds `G_ij` for those items i, in order of i.
    """
    nearest = _room_for(most[items])
    _nearest_items(by_item, by_user, scale.astype(np.float32), items.start, nearest, threads())
    matrix = _without_spare_room(nearest, len(most))
    matrix.sort_indices()
    return matrix


def lower_gram(by_item: Csr, by_user: Csr, most: np.ndarray, items: slice) -> csr_array:
    """A block of rows of G up to the diagonal, `[block, items]`. Row j must have at most `most[j]` such entries."""
    rows = _room_for(most[items])
    _lower_gram(by_item, by_user, items.start, rows, threads())
    return _without_spare_room(rows, len(most))


def _room_for(lengths: np.ndarray) -> Csr:
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return Csr(starts, np.zeros(starts[-1], np.uint32), np.zeros(starts[-1], np.float32))


def _without_spare_room(rows: Csr, n_items: int) -> csr_array:
    matrix = rows.to_scipy(len(rows.starts) - 1, n_items)
    matrix.eliminate_zeros()
    return matrix


def triangle_sizes(nearest: csr_array) -> np.ndarray:
    """For each row of `nearest`, the numbers in the lower triangle of its matrix `G_NN`."""
    sizes = np.diff(nearest.indptr).astype(np.int64)
    return sizes * (sizes + 1) // 2


def regress_on_nearest(
    by_item: Csr, by_user: Csr, ridges: np.ndarray, nearest: csr_array, triangles: np.ndarray
) -> np.ndarray:
    """For each item j of a block, with nearest items N, solve `(G_NN + diag(ridge_N)) w = G_Nj` for each ridge.

    Args:
        by_item: Xᵀ, `[items, users]`.
        by_user: WX, `[users, items]`, with each user's items in order. Of the product of the two, only the lower
            triangle is read.
        ridges: Each item's penalties, `[ridges, items]`.
        nearest: The block's rows of `nearest_items`.
        triangles: Working space, of at least the sum of `triangle_sizes(nearest)` float32.

    Returns:
        The weights w of the block, `[ridges, entries]`, in the order of the entries of `nearest`.
    """
    systems, sizes = Csr.of(nearest), triangle_sizes(nearest)
    places = np.cumsum(sizes) - sizes
    lines = np.arange(nearest.nnz) - np.repeat(nearest.indptr[:-1], np.diff(nearest.indptr))
    lines_by_system = csr_array((lines.astype(np.float32), nearest.indices, nearest.indptr), nearest.shape)
    _fill_triangles(by_item, by_user, systems, Csr.of(lines_by_system.T.tocsr()), places, triangles, threads())
    weights = np.empty((len(ridges), nearest.nnz), np.float32)
    _solve_all(systems, places, triangles, ridges.astype(np.float32), weights, threads())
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
def _nearest_items(by_item: Csr, by_user: Csr, scale: np.ndarray, first: int, nearest: Csr, jobs: int) -> None:
    for job in prange(jobs):
        _nearest_of_job(by_item, by_user, scale, first, nearest, np.int64(job), jobs)


@serial
def _nearest_of_job(
    by_item: Csr, by_user: Csr, scale: np.ndarray, first: int, nearest: Csr, job: int, jobs: int
) -> None:
    """Fill every `jobs`-th row of `nearest`, from row `job` on. Row 0 is item `first`'s. Spare places stay 0."""
    n_items = len(scale)
    row, closeness = np.zeros(n_items, np.float32), np.zeros(n_items, np.float32)
    touched = np.zeros(n_items + 1, np.uint32)
    for item in range(first + job, first + len(nearest.starts) - 1, jobs):
        count = _add_gram_row(by_item, by_user, item, n_items, row, touched)
        row[item] = 0
        for n in range(count):
            closeness[n] = row[touched[n]] * scale[touched[n]]
        place, end = nearest.starts[item - first], nearest.starts[item - first + 1]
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
def _lower_gram(by_item: Csr, by_user: Csr, first: int, rows: Csr, jobs: int) -> None:
    for job in prange(jobs):
        _lower_gram_of_job(by_item, by_user, first, rows, np.int64(job), jobs)


@serial
def _lower_gram_of_job(by_item: Csr, by_user: Csr, first: int, rows: Csr, job: int, jobs: int) -> None:
    """Fill every `jobs`-th of `rows`, as `_nearest_of_job` does."""
    end = first + len(rows.starts) - 1
    row, touched = np.zeros(end, np.float32), np.zeros(end + 1, np.uint32)
    for item in range(first + job, end, jobs):
        start = rows.starts[item - first]
        for n in range(_add_gram_row(by_item, by_user, item, item, row, touched)):
            rows.columns[start + n], rows.values[start + n] = touched[n], row[touched[n]]
            row[touched[n]] = 0


@parallel
def _fill_triangles(
    by_item: Csr, by_user: Csr, systems: Csr, lines_by_item: Csr, places: np.ndarray, triangles: np.ndarray, jobs: int
) -> None:
    for job in prange(jobs):
        _fill_of_job(by_item, by_user, systems, lines_by_item, places, triangles, np.int64(job), jobs)


@serial
def _fill_of_job(
    by_item: Csr,
    by_user: Csr,
    systems: Csr,
    lines_by_item: Csr,
    places: np.ndarray,
    triangles: np.ndarray,
    job: int,
    jobs: int,
) -> None:
    """Sum every `jobs`-th item's row of G, and copy it into the triangle of each system that has the item.

    A system's lower triangle starts at `triangles[places[system]]`, and is stored line by line. `lines_by_item`,
    `[items, systems]`, holds the number of the item's line in each system that has it.
    """
    n_items = len(lines_by_item.starts) - 1
    row, touched = np.zeros(n_items, np.float32), np.zeros(n_items + 1, np.uint32)
    for item in range(job, n_items, jobs):
        first, end = lines_by_item.starts[item], lines_by_item.starts[item + 1]
        if first == end:
            continue
        count = _add_gram_row(by_item, by_user, item, item, row, touched)
        for entry in range(first, end):
            system, line = lines_by_item.columns[entry], np.int64(lines_by_item.values[entry])
            members = systems.columns[systems.starts[system] :]
            triangle_row = triangles[places[system] + line * (line + 1) // 2 :]
            for n in range(line + 1):
                triangle_row[n] = row[members[n]]
        for n in range(count):
            row[touched[n]] = 0


@parallel
def _solve_all(
    systems: Csr, places: np.ndarray, triangles: np.ndarray, ridges: np.ndarray, weights: np.ndarray, jobs: int
) -> None:
    for job in prange(jobs):
        for system in range(job, len(places), jobs):
            _solve_one(systems, system, triangles[places[system] :], ridges, weights)


@serial
def _solve_one(systems: Csr, system: int, triangle: np.ndarray, ridges: np.ndarray, weights: np.ndarray) -> None:
    """Put a system's solution for each ridge into `weights`. Its right-hand side is its row of `systems`."""
    start, end = systems.starts[system], systems.starts[system + 1]
    members = systems.columns[start:end]
    matrix = np.empty((len(members), len(members)), np.float32)
    for line in range(len(members)):
        triangle_row = triangle[line * (line + 1) // 2 :]
        for n in range(line):
            matrix[line, n] = matrix[n, line] = triangle_row[n]
    for number in range(len(ridges)):
        for line in range(len(members)):
            matrix[line, line] = triangle[line * (line + 1) // 2 + line] + ridges[number, members[line]]
        _conjugate_gradients(matrix, systems.values[start:end], weights[number, start:end])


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
