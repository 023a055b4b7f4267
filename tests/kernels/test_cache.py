"""Whatever is wrong with the store of compiled code, the numbers are right."""

import os
import signal
from contextlib import suppress

import pytest
from numba import config
from numba.core import caching, event

from tutee._kernels.compiler import kernel


def halve(x):
    return x // 2 if isinstance(x, int) else x / 2


def results():
    """Call two variants of a fresh kernel; return their values and how many were loaded."""
    fresh = kernel(halve)
    return fresh(7), fresh(7.0), len(fresh.stats.cache_hits)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert results() == (3, 3.5, 0)
    return sorted(tmp_path.rglob("*.nbc"))


def test_a_sound_cache_is_used(files):
    assert len(files) == 2 and results() == (3, 3.5, 2)


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:900] + bytes(512) + own[1412:],
        lambda own, other: other,
    ],
    ids=["empty", "torn", "zeroed", "crossed"],
)
def test_damaged_files_are_compiled_again_and_mended(files, damage):
    first, second = (path.read_bytes() for path in files)
    files[0].write_bytes(damage(first, second))
    files[1].write_bytes(damage(second, first))
    assert [results(), results()] == [(3, 3.5, 0), (3, 3.5, 2)]


def test_files_that_cannot_be_read_or_replaced_are_done_without(files):
    for path in files:
        path.unlink()
        path.mkdir()
    assert results() == (3, 3.5, 0)
    assert sorted(files[0].parent.iterdir()) == files


def test_with_nowhere_to_write_nothing_is_cached(monkeypatch):
    def refuse(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert results() == (3, 3.5, 0)


def test_ctrl_c_that_the_compiler_swallows_still_interrupts(tmp_path, monkeypatch):
    class Swallower(event.Listener):
        def on_start(self, _):
            with suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)

        def on_end(self, _):
            pass

    monkeypatch.setattr(config, "CACHE_DIR", os.fspath(tmp_path))
    with event.install_listener("numba:compile", Swallower()), pytest.raises(KeyboardInterrupt):
        results()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
