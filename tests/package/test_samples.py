"""The sample configurations in etc/. `tox -e genconfig` writes them again.

They are compared with our options alone, so no release of a library can fail these tests.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest
from oslo_config import cfg

from orchestrator import conf as options
from orchestrator.conf import nova, services
from orchestrator.conf.loading import Configuration

ETC = Path(__file__).parents[2] / "etc"
SERVICE, NOVA = ETC / "port-orchestrator.conf.sample", ETC / "nova.conf.sample"
OURS = [each for each in options.list_opts() if each[0] not in services.SERVICE_TYPES]
# The names are keystoneauth's, and the defaults are ours.
DEFAULTED = ("service_type", "timeout", "valid_interfaces")
STALE = "Run `tox -e genconfig`."

_OPTION = re.compile(r"#(\w+) = ?(.*)")


def entries(sample: Path, namespace: str) -> Iterator[tuple[str, str, str, str]]:
    """The section, name, value and comment of each option that came from the namespace."""
    section, source, comment = "", "", ""
    for line in sample.read_text().splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line.startswith("# From "):
            source = line.removeprefix("# From ")
        elif (option := _OPTION.fullmatch(line)) and source == namespace:
            yield section, option[1], option[2], comment
        comment = comment + line[1:] if line else ""


def spelled(default: object) -> str:
    if isinstance(default, list):
        return ",".join(default)
    if isinstance(default, bool):
        return str(default).lower()
    return "<None>" if default is None else str(default)


def facts(option: cfg.Opt) -> Iterator[str]:
    yield f"{option.help} ("
    for bound, word in (("min", "Minimum"), ("max", "Maximum")):
        if (value := getattr(option.type, bound, None)) is not None:
            yield f"{word} value: {value}"
    for choice, meaning in (getattr(option.type, "choices", None) or {}).items():
        yield f"{choice} - {meaning}"
    if option.mutable:
        yield "can be changed without restarting"


@pytest.mark.parametrize(
    ("sample", "namespace", "listing"),
    [(SERVICE, "port_orchestrator", OURS), (NOVA, "port_orchestrator.nova", nova.list_opts())],
    ids=["service", "nova"],
)
def test_the_sample_has_our_options_as_they_are(sample, namespace, listing):
    ours = {(group, each.name): each for group, members in listing for each in members}
    found = [each for each in entries(sample, namespace) if each[0] not in services.SERVICE_TYPES]
    assert {(section, name): value for section, name, value, _ in found} == {
        name: option.sample_default or spelled(option.default) for name, option in ours.items()
    }, STALE
    for section, name, _, comment in found:
        for fact in facts(ours[section, name]):
            assert "".join(fact.split()) in "".join(comment.split()), f"{name}: {STALE}"


def test_the_sample_has_our_defaults_for_each_service():
    found = {each[:2]: each[2] for each in entries(SERVICE, "port_orchestrator")}
    for group, members in services.list_opts():
        defaults = {each.dest: spelled(each.default) for each in members}
        for name in DEFAULTED:
            assert found.get((group, name)) == defaults[name], STALE
        assert {(group, name) for name in services.ADAPTER_OPTIONS} <= set(found), STALE


def values(path: Path) -> dict[tuple[str, str], object]:
    conf = Configuration("test", [f"--config-file={path}"])
    assert (conf.warnings, conf.has_transport, conf.has_credentials) == ([], False, False)
    names = [(group, each.dest) for group, members in OURS for each in members]
    names += [(group, name) for group in services.SERVICE_TYPES for name in DEFAULTED]
    return {(group, name): conf[group][name] for group, name in names}


def test_the_sample_gives_the_defaults_as_it_is_and_uncommented(tmp_path):
    empty, uncommented = tmp_path / "empty.conf", tmp_path / "uncommented.conf"
    empty.touch()
    lines = [
        f"[{section}]\n{name} = {value}\n"
        for section, name, value, _ in entries(SERVICE, "port_orchestrator")
        if name != "cell"  # Each line of it adds a cell.
        and value != "<None>"  # The sample's word for an option with no default.
        and (section not in services.SERVICE_TYPES or name in (*DEFAULTED, "auth_type"))
    ]
    assert "[conductor]\nhold_seconds = 30\n" in lines
    uncommented.write_text("".join(lines))
    assert values(SERVICE) == values(uncommented) == values(empty)
