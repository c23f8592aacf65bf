"""The parsers of --nic and --resource."""

import contextlib
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.checks import validation
from flows.model import Nic, Request
from flows.model.errors import PortError
from orchestrator.cli import arguments
from orchestrator.cli.exits import UsageError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

KEYS = st.sampled_from([*arguments.SINGLE_KEYS, *arguments.ADDRESS_KEYS, "auto", "none", ""])
VALUES = st.uuids().map(str) | st.ip_addresses().map(str) | st.text(max_size=8)
PAIRS = st.builds("{}{}{}".format, KEYS, st.sampled_from(["=", " = ", "==", ""]), VALUES)


@seeded
@given(st.lists(st.lists(PAIRS, max_size=4).map(",".join) | st.text(), max_size=3))
def test_any_nic_is_read_or_refused_in_one_printable_line(texts):
    try:
        nics, mode = arguments.nics(texts)
        validation.request(Request(server="s", project_id="p", nics=nics, mode=mode))
    except (UsageError, PortError) as error:
        assert str(error).startswith("Invalid") and str(error).isprintable()
    else:
        assert len(nics) + bool(mode) == len(texts)


@seeded
@given(st.uuids(), st.lists(st.ip_addresses(), max_size=3), st.randoms(use_true_random=False))
def test_order_case_and_spaces_do_not_matter(network, addresses, random):
    parts = [f"{random.choice(['', f'v{ip.version}-'])}fixed-ip={ip}" for ip in addresses]
    parts.insert(random.randint(0, len(parts)), f"net-id={network}")
    text = ",".join(random.choice([part, part.upper(), f" {part} "]) for part in parts)
    wanted = Nic(network_id=str(network), fixed_ips=tuple(map(str, addresses)))
    assert validation.nic(arguments.nic(text)) == wanted


@seeded
@given(st.text("VCPU_=, 019-\u0663\n", max_size=12))
def test_any_resource_is_read_or_refused(text):
    with contextlib.suppress(UsageError):
        assert len(arguments.resources([text])) == text.count("=")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "KEY=VALUE"),
        (str(uuid.UUID(int=1)), "KEY=VALUE"),
        ("net-id=", "net-id has no value"),
        ("net-id=a,net-id=b", "net-id is given twice"),
        ("net-id=a,port-id=b", "either net-id or port-id"),
        ("tag=a", "either net-id or port-id"),
        ("port-id=a,fixed-ip=10.0.0.1", "its own addresses"),
        ("net-id=a,v4-fixed-ip=fd00::1", "not an IPv4 address"),
        ("net-id=a,v6-fixed-ip=10.0.0.1", "not an IPv6 address"),
    ],
)
def test_a_refusal_names_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        arguments.nic(text)
