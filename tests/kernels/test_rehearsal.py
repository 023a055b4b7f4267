"""A rehearsal starts only when code is compiled, cannot fail the caller, and leaves no process."""

import time
from functools import partial

import psutil
from numba import njit

from tutee._kernels.rehearsal import Rehearsal


def compile_something():
    assert njit(lambda: 1)() == 1


def new_children(before):
    return set(psutil.Process().children()) - before


def test_the_work_is_done_in_another_process(tmp_path):
    with Rehearsal((tmp_path / "done").touch) as rehearsal, rehearsal.if_this_compiles():
        compile_something()
        deadline = time.monotonic() + 60
        while not (tmp_path / "done").exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_one_process_starts_on_compiling_and_ends_with_the_block():
    before = set(psutil.Process().children())
    with Rehearsal(partial(time.sleep, 600)) as rehearsal:
        compile_something()
        with rehearsal.if_this_compiles():
            assert not new_children(before)
            compile_something()
            compile_something()
        assert len(new_children(before)) == 1
    assert not new_children(before)


def test_work_that_fails_or_cannot_be_sent_goes_unseen(capfd):
    for work in (partial(int, "one"), lambda: None, None):
        with Rehearsal(work) as rehearsal, rehearsal.if_this_compiles():
            compile_something()
            time.sleep(0.1)
    assert capfd.readouterr() == ("", "")
