from contextlib import ExitStack

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tutee._kernels.pool import run_jobs, single_threaded_blas
from tutee._progress import Progress


def test_every_job_runs_once():
    seen = []

    def job(number):
        yield 1
        seen.append(number)

    run_jobs(map(job, range(100)), 3, Progress("", 100))
    assert sorted(seen) == list(range(100))


def test_a_failure_is_raised_although_another_job_never_ends():
    def endless():
        while True:
            yield 0

    def failing():
        yield 0
        raise OverflowError

    with pytest.raises(OverflowError):
        run_jobs([endless(), failing()], 2, Progress("", 1))


def test_overlapping_calls_leave_blas_as_it_was():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with single_threaded_blas:
        pass  # loads the libraries
    with threadpool_limits(2):
        first, second = ExitStack(), ExitStack()
        first.enter_context(single_threaded_blas)
        second.enter_context(single_threaded_blas)
        first.close()
        assert threads() == {1}
        second.close()
        assert threads() == {2}
