"""Overlap a few independent reads."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def together(*calls: Callable[[], T]) -> list[T]:
    """The results, in order. If one raises, that is raised once all have ended."""

    def run(call: Callable[[], T], future: Future[T]) -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    # Threads of their own, since a pool would neither survive a fork nor let these nest.
    jobs = [(call, Future[T]()) for call in calls]
    threads = [threading.Thread(target=run, args=job, daemon=True) for job in jobs[1:]]
    for thread in threads:
        thread.start()
    if jobs:
        run(*jobs[0])
    for thread in threads:
        thread.join()
    return [future.result() for _, future in jobs]
