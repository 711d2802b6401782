import gc
import os
import socket

import pytest

import recbole_debias
from recbole_debias import registry
from recbole_debias.process import own_environment

os.environ.update(own_environment())  # Test processes share their cores. It must be set before torch is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")  # So does this. A test that needs more threads asks for them.
recbole_debias.register()
gc.freeze()  # What is imported by now stays, so no collection need look through it again.


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A test that names a missing data set must not reach RecBole's download addresses."""
    look_up = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in ("127.0.0.1", "localhost", "::1", None):
            pytest.fail(f"A test tried to reach {host}")
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(autouse=True)
def forget_outsiders(monkeypatch):
    """What a test registers ends with it. Calling this fixture forgets all outside parts, as a new process would."""
    for kind in registry.ALL:
        monkeypatch.setattr(kind, "_loaded", dict(kind._loaded))

    def forget():
        for kind in registry.ALL:
            for name in kind.outsiders():
                del kind._loaded[name]

    return forget


@pytest.fixture(scope="session")
def clicks():
    from helpers import planted

    return planted()


@pytest.fixture(scope="session")
def clicks_file(clicks, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "clicks.csv"
    clicks.to_csv(path, index=False)
    return path


@pytest.fixture
def two_threads():
    """Kernels then run on numba's pool, in another compiled form than on one thread."""
    from recbole_debias.kernels.runtime import set_threads

    set_threads(2)
    yield
    set_threads(None)


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is slow, so each figure's file holds one word instead."""
    monkeypatch.setattr("recbole_debias.reporting.figures.saved", lambda draw, **options: b"figure")


@pytest.fixture
def command(capfd):
    """Runs the command in this process, and returns its status, standard output and standard error."""
    from recbole_debias.cli import main

    def run(*words):
        capfd.readouterr()
        status = main([str(word) for word in words])
        return status, *capfd.readouterr()

    return run
