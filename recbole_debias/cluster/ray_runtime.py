"""The one place that starts Ray. By default Ray asks cloud metadata addresses and listens publicly."""

import atexit
import logging
import os
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import torch

from recbole_debias.errors import InputError
from recbole_debias.kernels.runtime import DEFAULT_THREADS
from recbole_debias.machine import free_memory
from recbole_debias.process import own_environment

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "TUNE_DISABLE_AUTO_INIT": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
_HOME_VARIABLES = ("HOME", "USERPROFILE")  # The second is that of Windows.
_JOBS_A_GPU = 4
_SECONDS_TO_CONNECT = 5


@cache
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """One for the life of the process: Ray writes its access token there once, and a later session needs it too."""
    home = tempfile.TemporaryDirectory(prefix="recbole-debias-", ignore_cleanup_errors=True)
    atexit.register(home.cleanup)
    # Ray probes for a cloud only when this file is missing from the home folder.
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    return home


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables for a while. Whatever else the program sets meanwhile stays."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def loopback_only() -> Iterator[None]:
    """Within it, Ray connects to and listens on loopback alone. Its processes also need `private_home`."""
    with _environment(_QUIET | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
        from ray._private import ray_constants

        # Ray reads its cluster switch on import, which may have happened already.
        before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
        try:
            yield
        finally:
            ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def private_home() -> Iterator[None]:
    """For the moment in which Ray starts its own processes, which inherit it. No code of the user's belongs in here."""
    packages = {"PYTHONUSERBASE": site.getuserbase()}  # Ray itself may be installed under the real home.
    with _environment(dict.fromkeys(_HOME_VARIABLES, _private_home().name) | packages):
        yield


def _worker_environment() -> dict[str, str]:
    """Jobs get the real home back, so they must be told where the access token is."""
    real_home = {name: os.environ.get(name, os.path.expanduser("~")) for name in _HOME_VARIABLES}
    token = os.environ.get("RAY_AUTH_TOKEN_PATH") or os.path.join(_private_home().name, ".ray", "auth_token")
    return real_home | {"RAY_AUTH_TOKEN_PATH": token}


def _only_gpu(gpu: int | None) -> dict[str, str]:
    """The environment in which Ray sees just this one of the GPUs that the program sees."""
    count = torch.cuda.device_count()
    if gpu is None or not count:
        return {}
    if not 0 <= gpu < count:
        raise InputError(f"There is no GPU {gpu}: {count} GPUs are visible.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {"CUDA_VISIBLE_DEVICES": visible.split(",")[gpu].strip() if visible else str(gpu)}


def _init(address: str, **options: Any) -> None:
    import ray

    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except (OSError, ValueError, RuntimeError) as error:
        attempt = "start Ray" if address == "local" else f"join Ray at {address}"
        advice = " Set RAY_TMPDIR to a folder with a shorter path." if "AF_UNIX" in str(error) else ""
        raise InputError(f"Cannot {attempt}: {error}{advice}") from None


def _join(address: str) -> None:
    """Ray would go on asking a wrong address for many minutes."""
    if address != "auto":  # Ray's word for the cluster that this machine belongs to.
        try:
            place = urlsplit(address if "://" in address else f"//{address}")
            if not (place.hostname and place.port):
                raise ValueError("write it as HOST:PORT")
            socket.create_connection((place.hostname, place.port), _SECONDS_TO_CONNECT).close()
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot join Ray at {address}: {error}.") from None
    with _environment({"RAY_gcs_server_port_wait_time_s": "1"}):  # One attempt, in case that port is not Ray's.
        _init(address)


@contextmanager
def _local_ray(cpus: int | None, gpu: int | None) -> Iterator[None]:
    with loopback_only(), ExitStack() as stack:
        import ray
        from ray._common.utils import get_default_system_temp_dir
        from ray._private.utils import resolve_object_store_memory

        # Ray never removes its logs and sockets. The name is short because a socket's path is limited to 103 bytes.
        parent = os.path.abspath(get_default_system_temp_dir())
        os.makedirs(parent, exist_ok=True)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="", dir=parent, ignore_cleanup_errors=True))
        stack.callback(ray.shutdown, wait_for_processes=True)
        one_gpu = _only_gpu(gpu)
        options = {
            "num_cpus": cpus or DEFAULT_THREADS,
            "num_gpus": 1 if one_gpu else torch.cuda.device_count(),
            "object_store_memory": resolve_object_store_memory(free_memory()),
            "runtime_env": {"env_vars": _worker_environment() | own_environment()},
        }
        with private_home(), _environment(one_gpu):
            _init("local", include_dashboard=False, resources={"TPU": 0}, _temp_dir=scratch, **options)
        yield


@contextmanager
def ray_session(address: str | None = None, cpus: int | None = None, gpu: int | None = None) -> Iterator[None]:
    """Join the cluster at `address`, or start a Ray on loopback. One that is running already is used as it is.

    A Ray that starts here has `cpus` cores and the GPU of number `gpu`; by default, all that the program may use.
    """
    with _environment(_QUIET), ExitStack() as stack:
        import ray

        if not ray.is_initialized() and address in (None, "", "local"):
            stack.enter_context(_local_ray(cpus, gpu))
        else:
            if address and not ray.is_initialized():
                stack.callback(ray.shutdown)
                _join(address)
            _refuse_choice_of_gpu(gpu)
        yield


def _refuse_choice_of_gpu(gpu: int | None) -> None:
    import ray

    count = 0 if gpu is None else ray.cluster_resources().get("GPU", 0)
    if count > 1 or (count and gpu):
        raise InputError(
            "'gpu_id' cannot be kept on a Ray that is running already, which gives each job its GPU. Leave it out."
        )


def job_resources(threads: int | None, use_gpu: bool) -> dict[str, float]:
    """What one run reserves. Runs of one thread, side by side, use the cores best."""
    import ray

    most = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
    if most and (threads or 1) > most:
        raise InputError(f"Bad value {threads} for 'threads': the largest Ray node has {most:g} CPUs.")
    return {"cpu": threads or 1, "gpu": 1 / _JOBS_A_GPU if use_gpu and ray.cluster_resources().get("GPU") else 0}
