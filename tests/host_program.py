"""A user's program in small: it sets its libraries up, calls the package, and checks that they are as it left them."""

import ctypes
import importlib
import os
import platform
import sys
import warnings

# What these libraries do to a process as they are imported is their own affair.
for library in ("joblib", "pandas", "scipy.stats", "recbole.utils"):
    importlib.import_module(library)
numba = importlib.import_module("numba")

M_MMAP_THRESHOLD = -3  # From malloc.h.


class MallocInfo(ctypes.Structure):
    _fields_ = [("before", ctypes.c_int * 3), ("mapped_blocks", ctypes.c_int), ("after", ctypes.c_int * 6)]


libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
if libc:
    libc.mallinfo.restype = MallocInfo
    libc.mallopt(M_MMAP_THRESHOLD, 2**20)


def maps_large_blocks():
    before = libc.mallinfo().mapped_blocks
    block = bytearray(30 * 2**20)
    return bool(block) and libc.mallinfo().mapped_blocks > before


def state():
    return {
        "environment": dict(os.environ),
        "warning filters": list(warnings.filters),
        "allocator": libc and maps_large_blocks(),
        "numba's threads": numba.get_num_threads(),
    }


def check(found, moment):
    for name, value in state().items():
        assert value == found[name], f"{name} after {moment}: {value}, and before: {found[name]}"


def main(clicks):
    found = state()
    import recbole_debias

    check(found, "importing")
    with warnings.catch_warnings(record=True) as shown:
        recbole_debias.register()
        check(found, "registering")
        result = recbole_debias.run("DTDN", clicks, epochs=1, threads=1, use_gpu=False, refit=False, output="run")
        recbole_debias.load(result["output"], threads=1, use_gpu=False).recommend()
        check(found, "a run")
    assert not [str(warning) for warning in shown if "deprecated" in str(warning.message)]

    # Neither stand-in is left behind, and RecBole's value metrics reach the real scikit-learn.
    assert not {"sklearn", "sklearn.metrics", "ray"} & sys.modules.keys()
    from recbole.evaluator import metrics

    assert metrics.mean_absolute_error([1, 2], [1, 4]) == 1
    assert metrics.mean_squared_error([1, 2], [1, 4]) == 2
    assert metrics.sk_auc([0, 1], [0, 1]) == 0.5
    assert sys.modules["sklearn.metrics"].f1_score([1], [1]) == 1


main(sys.argv[1])
