"""The lines of docs/serving.md, with its web service under a real server on loopback."""

import http.client
import json
import os
import re
import shlex
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd
import pytest
from helpers import QUICK, ROOT

import recbole_debias

PAGE = (ROOT / "docs" / "serving.md").read_text("utf-8")
EXAMPLE, SERVICE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def my_run(empty_working_folder, clicks):
    items = pd.DataFrame({"item_id": [f"i{n}" for n in range(120)], "genres": ["Action|Comedy", "Drama", "War"] * 40})
    items.to_csv("movies.csv", index=False)
    items[["item_id"]][:100].to_csv("in-stock.csv", index=False)
    clicks[:5].assign(user_id="new").to_csv("today.csv", index=False)
    recbole_debias.run("DTDN", clicks, output="my-run", item_file="movies.csv", epochs=1, **QUICK)


def test_the_pages_commands_and_its_example_run(command):
    lines = re.findall(r"^recbole-debias (.*)", PAGE, re.MULTILINE)
    assert [command(*shlex.split(line, comments=True))[0] for line in lines] == [0] * 5
    exec(EXAMPLE, names := {})
    assert len(names["lists"]) == len(names["alike"]) == 5


@contextmanager
def serving():
    """Runs the page's server on a free port, and yields a function from a path to the status and the JSON."""
    Path("service.py").write_text(SERVICE)
    [line] = re.findall(r"^gunicorn .*", PAGE, re.MULTILINE)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        words = line.replace("127.0.0.1:8000", f"fd://{listening.fileno()}").split()
        # gunicorn keeps a control socket in one of these two folders.
        places = {"PYTHONPATH": str(ROOT), "HOME": os.getcwd(), "XDG_RUNTIME_DIR": os.getcwd()}
        server = subprocess.Popen(
            [sys.executable, "-m", *words],
            pass_fds=[listening.fileno()],
            env=os.environ | places | {"OMP_NUM_THREADS": "2"},
        )
        port = listening.getsockname()[1]

    def get(path):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=180)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, json.load(response)

    try:
        yield get
    finally:
        server.terminate()
        server.wait(60)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="gunicorn needs fork.")
def test_the_web_service_gives_the_lists_of_the_batch():
    run, users = recbole_debias.load("my-run", use_gpu=False), [*(f"u{n}" for n in range(100)), "nobody"]
    batch = run.recommend(users, top=10).groupby("user_id")["item_id"].agg(list)
    [filtered] = re.findall(r"^curl 'http://127.0.0.1:8000(.*)'", PAGE, re.MULTILINE)
    with serving() as get, ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(get, [f"/lists/{user}" for user in users]))
        (_, comedies), (status, refusal) = get(filtered), get("/lists/u1?genre=Comdy")
    assert [[line["item_id"] for line in lines] for _, lines in answers] == list(batch[users])
    assert answers[-1][1][0]["source"] == "fallback"
    numbers = {int(line["item_id"][1:]) for line in comedies}
    assert len(numbers) == 10 and numbers <= set(range(0, 120, 3)) - {3, 9}
    assert status == 400 and "Did you mean 'comedy'" in refusal["error"]
