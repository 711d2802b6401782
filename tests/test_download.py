import http.server
import io
import socket
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import rows_of

from recbole_debias import InputError
from recbole_debias.config import Config
from recbole_debias.settings.files import RECBOLE, read_settings, shipped


def archive(name="x/x.inter"):
    """30 users give 12 items 5 stars and one item 4; one more user and one more item fall below a 10-core."""
    rows = [(user, item, 5) for user in range(30) for item in range(12)] + [(user, 20, 4) for user in range(30)]
    rows += [(99, 0, 5), (0, 99, 5)]
    text = "user_id:token\titem_id:token\trating:float\n" + "".join(f"{u}\t{i}\t{r}\n" for u, i, r in rows)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as files:
        files.writestr(name, text)
    return content.getvalue()


def split_archive():
    """Each user has five items for training, one for validation and one for the test."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as files:
        for part, steps in {"train": range(5), "valid": [5], "test": [6]}.items():
            lines = [f"{user}\t{(user + step) % 20}\n" for user in range(30) for step in steps]
            files.writestr(f"any/other.{part}.inter", "user_id:token\titem_id:token\n" + "".join(lines))
    return content.getvalue()


@pytest.fixture(scope="module")
def address():
    bodies = {
        "/good": archive(),
        "/cut": archive(),
        "/split": split_archive(),
        "/page": b"<html>",
        "/other": archive("a.txt"),
        "/up": archive("../../x.inter"),
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in bodies:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", len(bodies[self.path]))
            self.end_headers()
            self.wfile.write(bodies[self.path][: 200 if self.path == "/cut" else None])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.mark.parametrize(("name", "likes"), [("ml-10m", 360), ("netflix", 360), ("ml-1m", 392)])
def test_a_preset_downloads_once_and_filters(address, name, likes):
    assert rows_of(name, download_url=f"{address}/good").liked.sum() == likes
    assert rows_of(name, download_url=f"{address}/gone").liked.sum() == likes


def test_a_zip_of_split_files_keeps_its_parts(address):
    rows = rows_of("shop", download_url=f"{address}/split")
    assert [part["rows"] for part in rows.summary().values()] == [150, 30, 30]
    assert rows.fingerprint() == rows_of("shop", download_url=f"{address}/gone").fingerprint()


def test_a_download_has_the_limit_on_compressed_input(address, monkeypatch):
    monkeypatch.setattr("recbole_debias.data.reading.unpacking._ALWAYS_ALLOWED", 0)
    monkeypatch.setattr("recbole_debias.data.reading.unpacking._MOST_GROWTH", 0.5)
    with pytest.raises(InputError, match="times its size"):
        rows_of("shop", download_url=f"{address}/split")
    assert list(Path("dataset").iterdir()) == []


def test_the_address_comes_from_recboles_list(address, monkeypatch):
    assert shipped("dataset").keys() <= read_settings(RECBOLE / "properties/dataset/url.yaml").keys()
    monkeypatch.setattr("recbole_debias.data.download.read_settings", lambda path: {"ml-10m": f"{address}/up"})
    rows_of("ml-10m")
    assert [str(path) for path in Path().rglob("*.inter")] == ["dataset/ml-10m/ml-10m.inter"]


def test_a_terminal_gets_a_progress_bar(address, monkeypatch, capsys):
    monkeypatch.setattr("recbole_debias.terminal.shows_bars", lambda: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    rows_of("ml-10m", download_url=f"{address}/good")
    assert "100%" in capsys.readouterr().err


def test_the_user_sample_is_seeded_and_says_whose_it_is(address, caplog):
    assert Config("DTDN", "netflix")["user_sample"] == 32_450
    caplog.set_level("INFO")
    samples = [rows_of("netflix", download_url=f"{address}/good", user_sample=15, seed=seed) for seed in (1, 1, 2)]
    assert samples[0].user_ids == samples[1].user_ids != samples[2].user_ids
    assert len(np.unique(samples[0].user)) in (14, 15)
    assert "not the sample of any paper" in caplog.text


@pytest.mark.parametrize("path", ["/gone", "/cut", "/page", "/other", None])
def test_a_failed_download_leaves_nothing(address, path):
    with socket.socket() as deaf:  # Bound but not listening, so a connection is refused as if offline.
        deaf.bind(("127.0.0.1", 0))
        url = address + path if path else f"http://127.0.0.1:{deaf.getsockname()[1]}/x.zip"
        with pytest.raises(InputError, match="Could not download ml-10m.*offline"):
            rows_of("ml-10m", download_url=url)
    assert list(Path("dataset").iterdir()) == []
