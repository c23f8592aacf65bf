"""The commands of the service in an environment that suits only the drop-ins."""

import os

import pytest

from tests.cli.harness import finish, start


@pytest.mark.parametrize("program", ["portctl", "port-conductor"])
def test_an_old_sqlalchemy_is_named(program, tmp_path):
    (metadata := tmp_path / "SQLAlchemy-1.4.51.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: SQLAlchemy\nVersion: 1.4.51\n")
    result = finish(start("--help", program=program, env={**os.environ, "PYTHONPATH": tmp_path}))
    assert (result.code, len(result.err.splitlines())) == (1, 1)
    assert result.err.startswith(f"{program}: This command needs SQLAlchemy 2")
    assert "1.4.51" in result.err
