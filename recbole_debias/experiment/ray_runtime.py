"""The one place that starts Ray. By default Ray asks cloud metadata addresses and listens publicly."""

import atexit
import logging
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from recbole_debias.errors import InputError

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "TUNE_DISABLE_AUTO_INIT": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
_JOBS_A_GPU = 4


@cache
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """One for the life of the process: Ray writes its access token there once, and a later session needs it too."""
    home = tempfile.TemporaryDirectory(prefix="recbole-debias-", ignore_cleanup_errors=True)
    atexit.register(home.cleanup)
    # Ray probes for a cloud only when this file is missing from the home folder.
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    return home


@contextmanager
def loopback_only() -> Iterator[None]:
    """The environment in which Ray's processes connect to, and listen on, loopback alone."""
    local = {"HOME": _private_home().name, "PYTHONUSERBASE": site.getuserbase()}
    local["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    local["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # Compiled code.
    with mock.patch.dict(os.environ, _QUIET | local):
        from ray._private import ray_constants

        # Ray reads its cluster switch on import, which may have happened already.
        with mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield


@contextmanager
def ray_session(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """Join the cluster at `address`, or start a Ray on loopback. One that is running already is used as it is."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _QUIET))
        import ray

        if not ray.is_initialized():
            options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
            if not address or address == "local":
                stack.enter_context(loopback_only())
                options |= {"num_cpus": cpus or torch.get_num_threads(), "num_gpus": torch.cuda.device_count()}
                options |= {"include_dashboard": False, "resources": {"TPU": 0}}
            stack.callback(ray.shutdown)
            try:
                ray.init(address=address or "local", **options)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(f"Cannot {f'join Ray at {address}' if address else 'start Ray'}: {error}") from None
        yield


def job_resources(threads: int | None, use_gpu: bool) -> dict[str, float]:
    """What one run reserves. Runs of one thread, side by side, use the cores best."""
    import ray

    most = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
    if most and (threads or 1) > most:
        raise InputError(f"Bad value {threads} for 'threads': the largest Ray node has {most:g} CPUs.")
    return {"cpu": threads or 1, "gpu": 1 / _JOBS_A_GPU if use_gpu and ray.cluster_resources().get("GPU") else 0}
