"""Boots that wait for the port service take nothing from the other requests."""

import threading

import pytest
from oslo_config import cfg

from orchestrator.conf import nova as options
from orchestrator.nova.conductor.request_threads import RequestThreads

PATIENCE = 60


def test_any_number_of_requests_can_wait_while_another_works():
    threads, everyone = RequestThreads(1), threading.Barrier(21, timeout=PATIENCE)

    def slow_boot():
        with threads.waiting():
            everyone.wait()

    for _ in range(20):
        threads.start(slow_boot)
    everyone.wait()
    threads.drain(PATIENCE)
    assert not everyone.broken


def test_no_more_requests_work_than_nova_has_threads():
    threads, working, most = RequestThreads(2), [], []
    pair = threading.Barrier(2, timeout=PATIENCE)

    def boot():
        working.append(1)
        most.append(len(working))
        pair.wait()
        working.pop()

    for _ in range(20):
        threads.start(boot)
    threads.drain(PATIENCE)
    assert (len(most), max(most)) == (20, 2)


def test_a_request_that_fails_is_logged_and_frees_its_place(caplog):
    threads, done = RequestThreads(1), []
    threads.start(lambda: 1 / 0)
    threads.start(lambda: done.append(True))
    threads.drain(PATIENCE)
    assert done and "ZeroDivisionError" in caplog.text


def test_the_limits_apply_only_if_they_are_set(tmp_path):
    (tmp_path / "nova.conf").write_text("[port_orchestrator]\nprepare_timeout = 30\n")
    conf = cfg.ConfigOpts()
    options.register(conf)
    conf(["--config-file", str(tmp_path / "nova.conf")])
    group = conf[options.GROUP]
    assert (group.prepare_timeout, group.bind_timeout, group.max_concurrent_boots) == (
        30,
        600,
        None,
    )


def test_a_trace_goes_on_in_the_requests_thread():
    profiler = pytest.importorskip("osprofiler.profiler")
    trace, seen, threads = profiler.init("key"), [], RequestThreads(1)
    try:
        threads.start(lambda: seen.append(profiler.get().get_base_id()))
    finally:
        profiler.clean()
    threads.start(lambda: seen.append(profiler.get()))
    threads.drain(30)
    assert set(seen) == {trace.get_base_id(), None}
