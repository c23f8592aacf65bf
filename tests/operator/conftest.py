import io
import itertools
import json
from dataclasses import dataclass

import pytest

from orchestrator.cli.main import Portctl
from orchestrator.clients.cloud import Cloud
from orchestrator.conf.loading import Configuration
from orchestrator.rpc.local import local_client
from tests.fleet.rig import Graphs
from tests.operator.estate import Estate


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return json.loads(self.out)

    def column(self, name):
        return [row[name] for row in self.rows]

    def only(self, **expected):
        """The one row, which has these values."""
        [row] = self.rows
        assert {name: row[name] for name in expected} == expected
        return row


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def config(monkeypatch, tmp_path):
    """An empty configuration, and a home with no ledger in it."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (path := tmp_path / "empty.conf").touch()
    return path


@pytest.fixture
def estate(monkeypatch):
    made = Estate()
    monkeypatch.setenv("OS_CLOUD", "estate")
    monkeypatch.setattr(Cloud, "from_conf", lambda *args, **kwargs: made)
    yield made
    assert made.state.harm == []


@pytest.fixture
def portctl(config):
    def run(*argv, format="json", terminal=False):
        app = Portctl()
        app.stdout, app.stderr = io.StringIO(), Terminal() if terminal else io.StringIO()
        quick = ["--settle", "0"] if argv[0] in ("audit", "repair") else []
        status = app.run(["--config-file", str(config), argv[0], *quick, *argv[1:], "-f", format])
        borders = [line for line in app.stdout.getvalue().splitlines() if line.startswith("+-")]
        assert max(map(len, borders), default=0) <= 120
        return Ran(status, app.stdout.getvalue(), app.stderr.getvalue())

    return run


@pytest.fixture
def reviewed(portctl, tmp_path):
    """Write a review file, give each finding this decision, and return the option that names it."""
    numbers = itertools.count()

    def write(decision="repair"):
        path = tmp_path / f"review-{next(numbers)}.txt"
        assert portctl("audit", "--write-review", str(path)).status == 1
        path.write_text(path.read_text().replace("\nskip ", f"\n{decision} "))
        return "--review", str(path)

    return write


@pytest.fixture
def conductor(estate, config):
    """A caller of the service, with the ledger where portctl looks for one."""
    with local_client(Configuration("portctl", [f"--config-file={config}"]), "tests") as client:
        yield client


@pytest.fixture
def in_nova(estate, conductor):
    """Nova's conductor, whose history reaches that ledger."""
    return Graphs(estate, conductor)
