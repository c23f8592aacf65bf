"""A cell whose database hangs or fails delays no other, and collects no threads."""

import threading

from orchestrator.nova import databases


def test_a_cell_that_hangs_gets_no_further_query_until_it_answers(monkeypatch):
    asker, asked, wake = databases.Databases(), [], threading.Event()

    def hang():
        asked.append(threading.current_thread())
        wake.wait()
        return "late"

    monkeypatch.setattr(databases, "WAIT_SECONDS", 0.05)
    assert asker.ask({"down": hang}) == {"down": None}
    monkeypatch.setattr(databases, "WAIT_SECONDS", 600)
    for _ in range(5):
        assert asker.ask({"down": hang, "up": lambda: []}) == {"down": None, "up": []}
    wake.set()
    (thread,) = asked
    thread.join(30)
    assert asker.ask({"down": lambda: "back"}) == {"down": "back"}


def test_a_cell_that_has_failed_is_hardly_waited_for_and_is_logged_once(monkeypatch, caplog):
    asker, wake = databases.Databases(), threading.Event()
    monkeypatch.setattr(databases, "WAIT_SECONDS", 600)
    for _ in range(3):
        assert asker.ask({"down": lambda: 1 / 0, "up": lambda: 1}) == {"down": None, "up": 1}
    assert caplog.text.count("cannot be read") == 1
    monkeypatch.setattr(databases, "SHORT_WAIT_SECONDS", 0.01)
    assert asker.ask({"down": wake.wait}) == {"down": None}
    wake.set()
