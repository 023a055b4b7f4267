import pytest

from tutee._kernels.pool import run_jobs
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
