import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, pairs, rows_of

import recbole_debias
from recbole_debias import InputError
from recbole_debias.data.rows import Part

ODD_IDS = [
    "007",
    "7",
    "7.0",
    "NA",
    "null",
    "é",
    "e\u0301",
    "9007199254740993",
    "9007199254740992",
    "[PAD]",
    'a,"b"',
    " x",
]


@pytest.fixture(scope="module")
def rated(clicks):
    return clicks.assign(rating=np.resize([5, 4.5, 4, 4, 3.5, 5, 1], len(clicks)))[
        ["user_id", "item_id", "rating", "timestamp"]
    ]


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def with_dates(frame, form):
    return as_csv(frame.assign(timestamp=pd.to_datetime(frame["timestamp"], unit="s").dt.strftime(form)))


SAVED = {
    "semicolons and decimal commas.csv": lambda frame: as_csv(frame, sep=";", decimal=","),
    "tabs.tsv": lambda frame: as_csv(frame, sep="\t"),
    "bom.csv": lambda frame: "\ufeff" + as_csv(frame),
    "crlf.csv": lambda frame: as_csv(frame, lineterminator="\r\n"),
    "cr.csv": lambda frame: as_csv(frame, lineterminator="\r"),
    "quotes.csv": lambda frame: as_csv(frame, quoting=1),
    "header.csv": lambda frame: as_csv(frame, header=[" User ID", "ITEM-ID ", "Rating", "Time Stamp"]),
    "usual names.csv": lambda frame: as_csv(frame, header=["customer", "productId", "stars", "date"]),
    "spaces.csv": lambda frame: as_csv(frame).replace(",", ", "),
    "blank rows.csv": lambda frame: "\n" + as_csv(frame).replace("\nu3,", "\n\n,,,\n  \nu3,") + "\n,,,\n",
    "title.csv": lambda frame: "Export of user, item\nMade on Monday,,,\n\n" + as_csv(frame),
    "iso.csv": lambda frame: with_dates(frame, "%Y-%m-%d %H:%M:%S"),
    "iso zone.csv": lambda frame: with_dates(frame, "%Y-%m-%dT%H:%M:%SZ"),
    "day first.csv": lambda frame: with_dates(frame, "%d.%m.%Y %H:%M:%S"),
    "other columns.csv": lambda frame: as_csv(frame.assign(note='a,\n"b"').iloc[:, ::-1]),
    "ratings.dat": lambda frame: as_csv(frame, header=False).replace(",", "::"),
    "atomic.inter": lambda frame: as_csv(
        frame, sep="\t", header=["user_id:token", "item_id:token", "rating:float", "timestamp:float"]
    ),
}


@pytest.mark.parametrize("name", [*SAVED, "packed.csv.gz", "table.parquet"])
def test_every_way_of_saving_gives_the_same_split_and_metrics(rated, name):
    if name.endswith(".gz"):
        Path(name).write_bytes(gzip.compress(as_csv(rated).encode()))
    elif name.endswith(".parquet"):
        rated.to_parquet(name)
    else:
        Path(name).write_bytes(SAVED[name](rated).encode())
    assert rows_of(name).fingerprint() == rows_of(rated).fingerprint()
    one, other = (recbole_debias.run("Vanilla", data, saved=False, epochs=1, **QUICK) for data in (name, rated))
    assert one["test_result"] == other["test_result"]


def test_columns_named_by_flags(rated):
    expected = rows_of(rated).fingerprint()
    Path("a.csv").write_text(as_csv(rated, header=["who", "what", "how", "when"]))
    assert (
        rows_of("a.csv", USER_ID_FIELD="who", ITEM_ID_FIELD="what", RATING_FIELD="how", TIME_FIELD="when").fingerprint()
        == expected
    )
    Path("b.csv").write_text(as_csv(rated, header=False))
    assert rows_of("b.csv", columns="user,item,rating,time").fingerprint() == expected
    Path("c.csv").write_bytes(as_csv(rated).encode("utf-16"))
    assert rows_of("c.csv", encoding="utf-16").fingerprint() == expected


def test_ids_stay_as_typed():
    frame = pd.DataFrame([(user, item) for user in ODD_IDS for item in ODD_IDS], columns=["user", "item"])
    Path("a.csv").write_text(as_csv(frame), "utf-8")
    recbole_debias.split("a.csv", "parts")
    for rows in (rows_of("a.csv"), rows_of(frame), rows_of("parts")):
        assert rows.user_ids[1:] == rows.item_ids[1:] == sorted(ODD_IDS)


def test_whole_numbers_in_a_frame_are_exact_and_large_floats_are_refused():
    frame = pd.DataFrame([(2**53 + user, item) for user in range(9) for item in range(9)], columns=["user", "item"])
    assert rows_of(frame).user_ids[2] == "9007199254740993"
    assert rows_of(frame.astype({"item": float})).item_ids[1] == "0"
    with pytest.raises(InputError, match="too large to be exact"):
        rows_of(frame.astype(float))


def test_a_repeated_pair_is_one_row_and_its_latest_rating_counts(rated):
    assert rows_of(pd.concat([rated, rated, rated[:50]])).fingerprint() == rows_of(rated).fingerprint()
    changed_mind = rated[:1].assign(rating=1, timestamp=2e9)
    liked = rows_of(pd.concat([changed_mind, rated]))
    assert not any(tuple(rated.values[0, :2]) in pairs(liked, part) for part in Part)


@pytest.mark.parametrize(
    ("values", "settings", "liked"),
    [
        ([1, 3, 4, 5], {}, [4, 5]),
        ([1, 3, 3.5, 4], {}, [4]),
        ([2, 7, 8, 10], {}, [8, 10]),
        ([0, 79, 80, 100], {}, [80, 100]),
        ([0, 1, -1, np.nan], {}, [1]),
        ([1, 3, 4, 5], {"threshold": {"rating": 3}}, [3, 4, 5]),
        ([1, 3, 4, 5], {"threshold": None}, [1, 3, 4, 5]),
        ([1, 3, 4, 5], {"val_interval": {"rating": "[3,5)"}}, [3, 4]),
    ],
)
def test_which_ratings_are_likes(clicks, values, settings, liked):
    rows = rows_of(clicks.assign(rating=np.resize(values, len(clicks))), **settings)
    assert sorted(set(rows.rating[rows.liked])) == liked


def test_counts_are_not_ratings_unless_named(clicks):
    plays = clicks.assign(plays=np.resize([1, 2, 900], len(clicks)), weight=1)
    assert rows_of(plays).liked.sum() == len(clicks)
    assert rows_of(plays, threshold={"plays": 2}).liked.sum() == len(clicks) * 2 // 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"user,item\n", "no rows"),
        (b"user,item", "no rows"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not utf-8 text"),
        ("user,item\né,1".encode("cp1252"), "--encoding"),
        (b"user,item,rating\n1,2,5\n1,3", "the row '1,3' has 2 cells"),
        (b'user,item\n1,2\n1,"3\n2,4\n', "quote"),
        (b"1,2,5\n1,3,4\n", "--columns"),
        (b"who,item\n1,2\n", "--USER_ID_FIELD"),
        (b"user,User,item\n1,2,3\n", "two columns"),
        (b"user,item,rating\n1,2,good\n", "'good'"),
        (b"user,item,rating\n1,2,1\n1,3,2\n", "No rating is 4 or more"),
        (b"user,item,rating\n1,2,700\n", "no usual scale"),
        (b"user,item,date\n1,2,01/02/2024\n1,3,03/04/2024\n", "two ways"),
        (b"user,item,date\n1,2,2024-01-02\n1,3,soon\n", "'soon'"),
        (b"user,item\n1,1\n1,2\n1,3\n", "part is empty.*1 user"),
        (b"user,item\n1,1\n2,1\n3,1\n", "part is empty.*1 item"),
    ],
)
def test_a_bad_file_names_its_fault(content, message):
    Path("a.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        rows_of("a.csv")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet"])
def test_a_cut_off_archive(rated, name):
    rated.to_parquet(name) if name.endswith("parquet") else rated.to_csv(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-99])
    with pytest.raises(InputError, match="damaged or cut short"):
        rows_of(name)


def test_a_missing_file_and_a_filter_that_leaves_nothing(clicks):
    with pytest.raises(InputError, match="'nothing.csv' is not a file"):
        rows_of("nothing.csv")
    with pytest.raises(InputError, match="No rows are left.*user_inter_num_interval"):
        rows_of(clicks, user_inter_num_interval="[99,inf)")


@pytest.mark.parametrize("content", ['movieId,title\ni0,"Heat: I, II"\n', "i0::Heat: I, II::Crime\n"])
def test_titles(clicks, content):
    Path("items").write_text(content)
    assert rows_of(clicks, item_file="items").titles[:3] == ["", "Heat: I, II", ""]


def test_a_users_own_ml_100k_is_not_redirected(rated):
    Path("dataset/ml-100k").mkdir(parents=True)
    Path("dataset/ml-100k/ml-100k.inter").write_text(SAVED["atomic.inter"](rated))
    assert rows_of("ml-100k").user_ids[1] == "u0"


def test_an_empty_rating_field_leaves_ratings_unread(rated):
    rows = rows_of(rated, RATING_FIELD="~")
    assert (rows.rating, rows.liked.sum()) == (None, len(rated))


def test_split_writes_the_times_of_the_file(clicks):
    in_ms = clicks.assign(timestamp=1_700_000_000_000 + np.random.default_rng(0).permutation(len(clicks)))
    recbole_debias.split(in_ms, "parts", eval_args={"split": {"LS": "valid_and_test"}, "order": "TO"})
    written = pd.concat(pd.read_csv(path, sep="\t") for path in Path("parts").glob("*.inter"))
    assert sorted(written.to_numpy().tolist()) == sorted(in_ms.to_numpy().tolist())


@pytest.mark.parametrize(
    "header", [("CustomerID", "StockCode", "InvoiceDate"), ("buyer_id", "parent_asin", "t_dat"), ("user", "ean", "x")]
)
def test_usual_names_and_a_lone_column_of_dates(clicks, header):
    dated = clicks.assign(timestamp=pd.to_datetime(clicks["timestamp"], unit="s"), born="1990-01-01")
    Path("a.csv").write_text(as_csv(dated, header=[*header, "birth_date"]))
    assert rows_of("a.csv").fingerprint() == rows_of(clicks).fingerprint()


def test_of_two_unnamed_columns_of_dates_none_is_guessed(clicks, caplog):
    caplog.set_level("INFO")
    assert rows_of(clicks[["user_id", "item_id"]].assign(a="2024-01-01", b="2024-02-02")).time is None
    assert "--TIME_FIELD=a or --TIME_FIELD=b" in caplog.text


def test_titles_come_from_the_interactions_unless_they_are_not_the_items(clicks):
    described = clicks.assign(Description=clicks["item_id"] + ' 7" single')
    described.loc[described["item_id"].eq("i0").idxmax(), "Description"] = "damaged"
    Path("a.csv").write_text(as_csv(described))
    assert rows_of("a.csv").titles[:3] == ["", 'i0 7" single', 'i1 7" single']
    assert rows_of(clicks.assign(name=clicks["user_id"])).titles is None


@pytest.mark.parametrize("later", ["plain", '12" mix', 'mix 12"'])
@pytest.mark.parametrize("column", ["title", "remark"])
def test_a_quote_mark_never_swallows_rows(clicks, column, later):
    titles = clicks["item_id"].map({"i5": '"Open', "i0": later}).fillna("plain")
    lines = clicks["user_id"] + "\t" + clicks["item_id"] + "\t" + titles
    Path("a.tsv").write_text("\n".join([f"user\titem\t{column}", *lines]))
    line = titles.eq('"Open').idxmax() + 2
    with pytest.raises(InputError, match=f"Line {line} .*--quoted=false"):
        rows_of("a.tsv")
    rows = rows_of("a.tsv", quoted=False)
    assert rows.liked.sum() == len(clicks)
    assert column != "title" or rows.titles[rows.item_ids.index("i5")] == '"Open'


def test_prose_of_several_lines_is_one_cell(clicks):
    Path("a.csv").write_text(as_csv(clicks.assign(review='Good.\nSmall, red, "cheap", and more, too')))
    assert rows_of("a.csv").liked.sum() == len(clicks)
