"""Run portctl, in this process or in its own."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.cli.main import Portctl
from orchestrator.conf.loading import Configuration
from orchestrator.rpc.local import local_client

BIN = Path(sys.executable).parent
PATIENCE = 240  # Only so that a hang ends.


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        """The output of a run that succeeded without a remark."""
        assert (self.code, self.err) == (0, "")
        return json.loads(self.out)

    def refused(self, code: int, *words: str) -> None:
        assert (self.code, self.out) == (code, ""), self.err
        assert all(line.startswith("portctl: ") for line in self.err.splitlines()), self.err
        for word in words:
            assert word in self.err


class InProcess:
    def __init__(self, capsys, directory: Path) -> None:
        self._capsys = capsys
        self.ledger = directory / "ledger.sqlite"
        self.config = directory / "portctl.conf"
        self.configure("")

    def configure(self, text: str) -> None:
        self.config.write_text(f"[database]\nconnection = sqlite:///{self.ledger}\n{text}")

    def __call__(self, *words: object) -> Result:
        return self.bare("--config-file", self.config, *words)

    def bare(self, *words: object) -> Result:
        code = Portctl().run([str(word) for word in words])
        return Result(code, *self._capsys.readouterr())

    def client(self, caller: str):
        """Another caller of the same ledger."""
        return local_client(Configuration("test", [f"--config-file={self.config}"]), caller)


def start(*words: object, program: str = "portctl", **options: Any) -> subprocess.Popen:
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([BIN / program, *map(str, words)], **options)


def finish(process: subprocess.Popen, seconds: float = PATIENCE) -> Result:
    with process:
        try:
            out, err = process.communicate(timeout=seconds)
        finally:
            process.kill()
    return Result(process.returncode, out or "", err or "")


def wait_for(process: subprocess.Popen, condition: Callable[[], bool]) -> None:
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None and time.monotonic() < give_up, finish(process, 0.1)
        time.sleep(0.05)
