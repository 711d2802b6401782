"""Formats other than delimited text, already split files, and the limit on compressed input."""

import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import pairs, rows_of, write_parts

from recbole_debias import InputError
from recbole_debias.data.rows import PARTS, Part


@pytest.fixture(scope="module")
def rated(clicks):
    rows = clicks[:600]
    return rows.assign(rating=np.resize([5, 4.5, 1], len(rows)), timestamp=pd.to_datetime(rows["timestamp"], unit="s"))


@pytest.fixture(scope="module")
def parts(clicks):
    numbered = clicks[["user_id", "item_id"]].map(lambda name: int(name[1:]))
    return {"train": numbered[numbered.index % 4 > 1], "valid": numbered[::4], "test": numbered[1::4]}


def as_pairs(frame):
    return set(map(tuple, frame.astype(str).to_numpy()))


def zipped(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def as_json_lines(frame, name):
    frame.assign(nested=[{"a": [1]}] * len(frame)).to_json(name, orient="records", lines=True, date_format="iso")


def as_workbook(frame, name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Notes")
        frame[:200].to_excel(book, sheet_name="2020", index=False, startrow=2)
        frame[200:].to_excel(book, sheet_name="2021", index=False)


def as_zip(frame, name):
    zipped(name, {"x/a.csv": frame.to_csv(index=False), "x/README.txt": "", "__MACOSX/x/._a.csv": ""})


def as_spark_folder(frame, name):
    Path(name).mkdir()
    Path(name, "_SUCCESS").touch()
    frame[:200].to_parquet(f"{name}/part-0.snappy.parquet")
    frame[200:].to_parquet(f"{name}/part-1.snappy.parquet")


WRITERS = {
    "a.jsonl": as_json_lines,
    "a.json.gz": as_json_lines,
    "a.xlsx": as_workbook,
    "a.zip": as_zip,
    "a.parquet": as_spark_folder,
    "partitions": lambda frame, name: frame.assign(year=2020).to_parquet(name, partition_cols=["year"]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(rated, name):
    WRITERS[name](rated, name)
    assert rows_of(name).fingerprint() == rows_of(rated).fingerprint()


def test_json_ids_stay_as_typed_and_a_late_field_is_read(monkeypatch):
    monkeypatch.setattr("recbole_debias.data.reading.table._BATCH_ROWS", 10)
    users = ["1.0", '"007"', "9007199254740993", "7", '"a"']
    lines = [f'{{"user": {user}, "item": {item}}}' for user in users for item in range(9)]
    Path("a.ndjson").write_text("\n".join([*lines, '{"user": 7, "item": 0, "returned": true}']))
    rows = rows_of("a.ndjson")
    assert (rows.user_ids[1:], rows.liked.sum()) == (["007", "1.0", "7", "9007199254740993", "a"], len(lines) - 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b'[{"user": 1, "item": 2}]', "only as JSON lines"),
        ("a.jsonl", b'{"user": 1, "item": 2}\n{"user": 1,', "Line 2"),
        ("a.xls", b"\xd0\xcf\x11\xe0", ".xls is not supported"),
        ("a.pkl.gz", b"", "pickle.*not supported"),
        ("a.tar.gz", b"", "not supported"),
        ("a.xlsx", b"user,item", "damaged"),
        ("a.zip", b"user,item", "damaged"),
        ("a.npz", b"user,item", "damaged"),
    ],
)
def test_a_format_that_cannot_be_read_is_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        rows_of(name)


def test_a_zip_of_several_tables_names_them():
    with pytest.raises(InputError, match="one table.*movies.csv.*ratings.csv"):
        rows_of(zipped("a.zip", {"ratings.csv": "", "movies.csv": ""}))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz", "a.zip", "parts.zip", "a.xlsx", "a.npz"])
def test_compressed_input_has_a_limit(name, monkeypatch):
    monkeypatch.setattr("recbole_debias.data.reading.unpacking._ALWAYS_ALLOWED", 2**16)
    text = b"user,item\n" + b"1,1\n" * 2**19
    if name.endswith(".gz"):
        Path(name).write_bytes(gzip.compress(text))
    else:
        zipped(name, {"a.train.inter": text, "a.test.inter": ""} if name == "parts.zip" else {"a.csv": text})
    with pytest.raises(InputError, match="over 200 times its size"):
        rows_of(name)


def adjacency_lines(frame):
    return "".join(f"{user} {' '.join(map(str, items))} \n" for user, items in frame.groupby("user_id")["item_id"])


def test_an_adjacency_list_takes_the_flag_that_the_refusal_names(parts):
    Path("a.txt").write_text(adjacency_lines(parts["train"]) + "999\n")
    with pytest.raises(InputError, match="--adjacency=true"):
        rows_of("a.txt")
    rows = rows_of("a.txt", adjacency=True)
    assert set().union(*(pairs(rows, part) for part in Part)) == as_pairs(parts["train"])


def test_published_folders_and_zips_keep_their_parts(parts):
    write_parts("atomic", **parts)
    Path("lists").mkdir()
    Path("dice").mkdir()
    for name, frame in parts.items():
        Path(f"lists/{name}.txt").write_text(adjacency_lines(frame))
    matrices = {"train": parts["train"][100:], "train_skew": parts["train"][:100], "val": parts["valid"]}
    for name, frame in (matrices | {"test": parts["test"]}).items():
        matrix = scipy.sparse.coo_matrix((np.ones(len(frame)), (frame["user_id"], frame["item_id"])))
        scipy.sparse.save_npz(f"dice/{name}_coo_record.npz", matrix)
    folders = ["atomic", "lists", "dice"]
    for source in [*folders, *(shutil.make_archive(f"{name}-zipped", "zip", ".", name) for name in folders)]:
        rows = rows_of(source)
        assert {name: pairs(rows, part) for name, part in PARTS.items()} == {k: as_pairs(v) for k, v in parts.items()}
    assert rows.intervened[rows.part == Part.TRAIN].sum() == 100


def test_a_table_named_train_txt_is_not_taken_for_an_adjacency_list(parts):
    Path("triples").mkdir()
    for name, frame in parts.items():
        frame.assign(rating=1).to_csv(f"triples/{name}.txt", sep=" ", header=False, index=False)
    with pytest.raises(InputError, match="several lines.*--columns"):
        rows_of("triples")
    assert pairs(rows_of("triples", columns="user,item,rating"), Part.TEST) == as_pairs(parts["test"])


def test_a_matrix_is_never_unpickled():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    np.savez("a.npz", format="coo", shape=(1, 1), row=[0], col=[0], data=np.array([Trap()]))
    with pytest.raises(InputError, match="not a sparse matrix of numbers"):
        rows_of("a.npz")
    assert not Path("ran").exists()
