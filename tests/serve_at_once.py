"""A server in small: opens the given runs, then answers from several threads and from forked children."""

import faulthandler
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import torch
from pandas.testing import assert_frame_equal

import recbole_debias

runs = [recbole_debias.load(folder, threads=2, use_gpu=False) for folder in sys.argv[1:]]
requests = [(run, users) for run in runs for users in (None, ["u1"], ["u2", "u3", "u4"])]
expected = [run.recommend(users, top=5) for run, users in requests]


def use_torchs_threads():
    """As a large catalogue would; the runs here are too small to be sure of it."""
    assert torch.ones(2**20).exp().min() > 2


def check(number):
    run, users = requests[number]
    assert_frame_equal(run.recommend(users, top=5), expected[number], atol=1e-5)


def serve(pool):
    use_torchs_threads()
    for number in range(len(requests)):
        check(number)
    list(pool.map(check, 4 * list(range(len(requests)))))


def serve_in_a_child():
    if child := os.fork():
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
        return
    faulthandler.dump_traceback_later(90, exit=True)
    try:
        serve(ThreadPoolExecutor(4))
        opened_here = recbole_debias.load(sys.argv[1], threads=2, use_gpu=False)
        assert_frame_equal(opened_here.recommend(top=5), expected[0], atol=1e-5)
        use_torchs_threads()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


# The threads idle through the fork. One that was just ending could leave MKL's allocator locked in the child.
with ThreadPoolExecutor(4) as threads:
    serve(threads)
    serve_in_a_child()
    serve(threads)
