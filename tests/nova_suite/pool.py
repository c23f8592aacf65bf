"""Hand tests to worker processes, and replace a worker that hangs or dies."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

ROOT = Path(__file__).parents[2]
ANSWER_SECONDS = 900  # Real time. The slowest test needs a small part of it on a busy machine.
TESTS_PER_WORKER = 300  # Each test leaves about a megabyte behind.


class WorkerLost(Exception):
    pass


class Worker:
    def __init__(self, command, environment):
        self._scratch = tempfile.TemporaryDirectory(prefix="nova-", ignore_cleanup_errors=True)
        self._log = Path(self._scratch.name, "worker.log")
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self._scratch.name,
                env=environment | {"TMPDIR": self._scratch.name},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.found, self.tests_run = self._answer(), 0

    def run(self, test):
        self.tests_run += 1
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{test}\n".encode())
        return self._answer()

    def _answer(self):
        limit = threading.Timer(ANSWER_SECONDS, self._process.kill)
        limit.daemon = True
        limit.start()
        line = self._process.stdout.readline()
        limit.cancel()
        if line.endswith("\n"):
            return json.loads(line)
        output = self._log.read_text(errors="replace")[-5000:]
        self.close()
        raise WorkerLost(
            f"{output}\nThe worker died, or gave no answer in {ANSWER_SECONDS} seconds. "
            f"Its exit status is {self._process.returncode}."
        )

    def close(self):
        with self._process:
            self._process.kill()
        self._scratch.cleanup()


class Pool(contextlib.AbstractContextManager):
    """`command` starts a worker. Workers start when they are needed."""

    def __init__(self, command, size, import_path=()):
        self._command, self._started, self._idle = command, [], queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(size)
        # Nova's tests read options from OS_ variables, and their sets must keep one order.
        self._environment = {
            name: value for name, value in os.environ.items() if not name.startswith("OS_")
        } | {"PYTHONPATH": os.pathsep.join(map(str, [*import_path, ROOT])), "PYTHONHASHSEED": "0"}

    def __exit__(self, *_):
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._started:
            worker.close()

    @contextlib.contextmanager
    def _worker(self):
        try:
            worker = self._idle.get_nowait()
        except queue.Empty:
            self._started.append(worker := Worker(self._command, self._environment))
        yield worker
        if worker.tests_run < TESTS_PER_WORKER:  # A lost worker does not get here.
            self._idle.put(worker)
        else:
            worker.close()

    def find(self):
        with self._worker() as worker:
            return worker.found

    def run(self, tests):
        """Yield each test's name and result, when it ends."""
        for future in as_completed([self._threads.submit(self._run, each) for each in tests]):
            yield future.result()

    def _run(self, test):
        try:
            with self._worker() as worker:
                return test, worker.run(test)
        except WorkerLost as error:
            return test, {"outcome": "lost", "log": str(error), "cpu": 0, "counts": {}}


def command(side, names):
    return [sys.executable, "-m", "tests.nova_suite.worker", side, *names]
