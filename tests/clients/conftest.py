import threading

import pytest
from oslo_config import cfg

from orchestrator.clients.cloud import Cloud
from tests.clients.mock import PASSWORD, Mock


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def _no_clock(monkeypatch):
    """Repeat without a pause what a Neutron that is starting may have refused."""
    monkeypatch.setattr("orchestrator.clients.neutron.restarts.PAUSE_SECONDS", 0)
    monkeypatch.setattr("orchestrator.clients.neutron.restarts.LOADING_SECONDS", 0)


@pytest.fixture
def account(mock):
    return (
        f"auth_type = v3password\nauth_url = {mock.url}/identity/v3\nuser_id = service\n"
        f"password = {PASSWORD}\nproject_id = service\n"
    )


@pytest.fixture
def configured(tmp_path):
    def load(text):
        (path := tmp_path / "test.conf").write_text(text)
        conf = cfg.ConfigOpts()
        conf([], default_config_files=[str(path)], default_config_dirs=[])
        return conf

    return load


@pytest.fixture
def cloud(configured, account):
    made = Cloud.from_conf(configured("[neutron]\n" + account), cache_seconds=3600)
    yield made
    made.close()
