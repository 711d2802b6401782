"""The script that a team would write without us: pandas, `implicit`'s ALS with a small search, and lists for all users.

The search holds out the latest tenth of the rows. Its winner is trained again on all of them.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

SEARCH: dict[str, list[float]] = {"factors": [32, 64, 128], "regularization": [1.0, 30.0], "alpha": [1.0, 10.0]}
TOP = 20


def trained(likes: csr_matrix, settings: dict[str, float]) -> AlternatingLeastSquares:
    model = AlternatingLeastSquares(**settings, use_gpu=False, random_state=0)
    model.fit(likes, show_progress=False)
    return model


def recall(model: AlternatingLeastSquares, before: csr_matrix, after: csr_matrix) -> float:
    users = np.flatnonzero(before.getnnz(1) * after.getnnz(1))
    items, _ = model.recommend(users, before[users], N=TOP)
    return float(np.mean(after[users[:, None], items].sum(1).A1 / after.getnnz(1)[users]))


def main(args: argparse.Namespace) -> None:
    rows = pd.read_csv(args.past, dtype={args.user: str, args.item: str}, parse_dates=[args.time])
    rows = rows.dropna(subset=[args.user, args.item])
    if args.quantity:
        rows = rows[rows[args.quantity] > 0]
    rows = rows.sort_values(args.time, kind="stable").drop_duplicates([args.user, args.item])
    (users, user_ids), (items, item_ids) = pd.factorize(rows[args.user]), pd.factorize(rows[args.item])

    def matrix(part: slice) -> csr_matrix:
        ones = np.ones(len(users[part]), np.float32)
        return csr_matrix((ones, (users[part], items[part])), shape=(len(user_ids), len(item_ids)))

    cut = int(0.9 * len(rows))
    before, after, likes = matrix(slice(cut)), matrix(slice(cut, None)), matrix(slice(None))
    points = [dict(zip(SEARCH, values, strict=True)) for values in itertools.product(*SEARCH.values())]
    best = max(points, key=lambda settings: recall(trained(before, settings), before, after))
    listed, _ = trained(likes, best).recommend(np.arange(len(user_ids)), likes, N=TOP)
    ranks = np.tile(np.arange(1, TOP + 1), len(user_ids))
    lists = pd.DataFrame({"user_id": user_ids.repeat(TOP), "rank": ranks, "item_id": item_ids[listed.ravel()]})
    lists.to_csv(args.output, index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("past", help="a CSV file")
    parser.add_argument("output", help="the file that gets the lists")
    for column in ("user", "item", "time"):
        parser.add_argument(f"--{column}", required=True, help="the name of that column")
    parser.add_argument("--quantity", help="a column whose rows count only if it is positive")
    with threadpool_limits(1, "blas"):  # As `implicit`'s manual asks: it has threads of its own.
        main(parser.parse_args())
