"""Neutron's policy as we read it: the defaults, the kinds of check, and the operator's file."""

import itertools
import json
import subprocess
import sys

import pytest
from oslo_config import cfg

from flows.model.errors import Code, PortError
from orchestrator import conf as options
from orchestrator.conductor.worker import Worker
from orchestrator.policy import DEFAULTS, Policy

ROLES = ("admin", "service", "advsvc", "manager", "member", "reader")
USER = {"roles": ["member"], "has_more_roles": False, "project_id": "p"}
TARGET = {"network_id": "n", "network:tenant_id": "p", "networks:shared": False, "device_owner": ""}

# In a process of its own, because Neutron changes how oslo.policy parses.
NEUTRONS_RULES = """
import json
from neutron.conf import policies
print(json.dumps({rule.name: rule.check_str for rule in policies.list_rules()}))
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "policy.yaml"


@pytest.mark.sandbox
def test_our_defaults_decide_as_neutrons_own_rules_do(file):
    file.write_bytes(subprocess.check_output([sys.executable, "-c", NEUTRONS_RULES]))
    assert DEFAULTS.keys() <= json.loads(file.read_text()).keys()
    ours, neutrons = Policy(), Policy(str(file))
    role_sets = [each for size in range(3) for each in itertools.combinations(ROLES, size)]
    for rule, roles, owner, network_owner, shared, device_owner in itertools.product(
        DEFAULTS, role_sets, "pq", "pq", (True, False), ("", "network:dhcp")
    ):
        target = {
            "project_id": owner,
            "network:project_id": network_owner,
            "shared": shared,
            "device_owner": device_owner,
        }
        question = rule, USER | {"roles": roles}, target
        assert ours.allows(*question) is neutrons.allows(*question) is not None, question


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("", True),
        ("!", False),
        ("role:Member and not role:admin", True),
        ("is_admin:True", False),
        ("project_id:%(network:tenant_id)s", True),
        ("tenant_id:%(network_id)s", False),
        ("'n':%(network_id)s", True),
        ("'m':%(network_id)s", False),
        ("field:networks:shared=false", True),
        ("field:port:network_id=~^n", True),
        ("not rule:network_device", True),
        ("role:member or domain_id:default", True),
        ("role:admin and domain_id:default", False),
        # What we cannot evaluate is no right, whichever way it is turned.
        ("tenant_id:%(network:tenant_id)s", None),
        ("not domain_id:default", None),
        ("not user_id:someone", None),
        ("not field:networks:router:external=True", None),
        ("not field:port:network_id=~(x", None),
        ("not project_id:%(security_group:project_id)s", None),
        ("not rule:unheard_of", None),
        ("not rule:create_port", None),
    ],
)
def test_each_kind_of_check(file, text, answer):
    file.write_text(json.dumps({"create_port": text}))
    assert Policy(str(file)).allows("create_port", USER, TARGET) is answer


def test_a_file_of_comments_leaves_the_defaults(file):
    file.write_text('#"update_port": "!"\n')
    assert Policy(str(file)).allows("update_port", USER, {"project_id": "p"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b'"create_port": "role:a\n', "line 1"),
        (b'"create_port": "role:\xe9"', "not valid YAML"),
        (b"create_port = role:a", "must have the form"),
        (b'"create_port":', "rule create_port must be text"),
        (b'"create_port": "role:a and"', "rule create_port cannot be parsed"),
        (b'"create_port": "role:a or admin"', "rule create_port cannot be parsed"),
        ("\u201ccreate_port\u201d: role:a".encode(), "not the name of a rule"),
    ],
)
def test_a_worker_does_not_start_with_a_missing_or_broken_file(file, content, cause):
    if content:
        file.write_bytes(content)
    conf = cfg.ConfigOpts()
    options.register(conf)
    conf([], default_config_files=[], default_config_dirs=[])
    conf.set_override("neutron_policy_file", str(file), "conductor")
    with pytest.raises(PortError, match=cause) as raised:
        Worker.from_conf(conf, database=None)
    assert raised.value.code is Code.MISCONFIGURED and str(file) in raised.value.message
