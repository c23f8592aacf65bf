"""Tests of our own on Nova's fixtures, for what the test cloud lacks: Cinder, and many hosts."""

import time

from nova.tests import fixtures
from nova.tests.functional import integrated_helpers
from nova.tests.functional.notification_sample_tests import test_instance

from tests.nova_suite.front import Wrap
from tests.nova_suite.neutron import Neutron, Refusal

VOLUME = fixtures.CinderFixture.IMAGE_BACKED_VOL


class Gap(integrated_helpers.ProviderUsageBaseTestCase):
    compute_driver = "fake.MediumFakeDriver"
    microversion = "latest"

    def setUp(self):
        super().setUp()
        self.cinder = self.useFixture(fixtures.CinderFixture(self))

    def request(self, hints=None, **fields):
        server = self._build_server(networks=[{"uuid": self.neutron.network_1["id"]}]) | fields
        return self.api.post_server({"server": server, "os:scheduler_hints": hints or {}})

    def from_volume(self):
        device = {"boot_index": 0, "source_type": "volume", "destination_type": "volume"}
        return self.request(imageRef="", block_device_mapping_v2=[device | {"uuid": VOLUME}])

    def on_bind(self, action):
        """Run the action before each of our binds."""

        def answer(original, api, method, parts, query, body, if_match):
            if method == "PUT" and body.get("port", {}).get("binding:host_id"):
                action(body["port"])
            return original(api, method, parts, query, body, if_match)

        self.useFixture(Wrap(Neutron, "answer", answer))

    def volumes_of(self, server):
        return list(self.cinder.volume_ids_for_instance(server["id"]))

    def test_a_build_that_fails_in_the_conductor_frees_its_volume(self):
        def refuse(_port):
            raise Refusal(409, "HostNotConnectedToAnySegment")

        self._start_compute("host1")
        self.on_bind(refuse)
        server = self._wait_for_state_change(self.from_volume(), "ERROR")
        self.assertEqual([], self.volumes_of(server))
        self._delete_server(server)

    def test_a_failed_bind_deletes_every_created_port(self):
        binds = []

        def refuse_the_second(port):
            binds.append(port)
            if len(binds) == 2:
                raise Refusal(409, "HostNotConnectedToAnySegment")

        self._start_compute("host1")
        before = self.neutron.list_ports(is_admin=True)["ports"]
        self.on_bind(refuse_the_second)
        networks = [{"uuid": self.neutron.network_1["id"]}] * 2
        self._wait_for_state_change(self.request(networks=networks), "ERROR")
        self.assertEqual(2, len(binds))
        self.assertEqual(before, self.neutron.list_ports(is_admin=True)["ports"])

    def test_a_server_that_is_deleted_during_its_bind_frees_its_volume(self):
        binding = []
        self._start_compute("host1")
        self.on_bind(lambda port: binding or (binding.append(port), time.sleep(5)))
        server = self.from_volume()
        while not binding:
            time.sleep(0.1)
        self.assertEqual([VOLUME], self.volumes_of(server))
        self._delete_server(server)
        time.sleep(10)
        self.assertEqual([], self.volumes_of(server))

    def spread(self, policy):
        hosts = [self._start_compute(f"host{number}").host for number in range(4)]
        group = self.api.post_server_groups({"name": "group", "policy": policy})
        self.on_bind(lambda _: time.sleep(12))
        servers = []
        for _ in hosts:
            servers.append(self.request({"group": group["id"]}))
            time.sleep(2.5)
        time.sleep(30)
        found = [self._wait_for_state_change(each, "ACTIVE") for each in servers]
        self.assertEqual(hosts, sorted(each["OS-EXT-SRV-ATTR:host"] for each in found))

    def test_anti_affinity_holds_with_slow_binds_and_no_late_check(self):
        self.flags(disable_group_policy_check_upcall=True, group="workarounds")
        self.spread("anti-affinity")

    def test_soft_anti_affinity_uses_every_host_with_slow_binds(self):
        self.spread("soft-anti-affinity")

    def test_a_boot_passes_fifteen_empty_hosts_whose_agents_are_dead(self):
        def agents(original, api):
            return [each | {"alive": each["host"] == "good"} for each in original(api)]

        self._start_compute("good")
        self._wait_for_state_change(self.request(), "ACTIVE")
        for number in range(15):
            self._start_compute(f"dead{number}")
        self.useFixture(Wrap(Neutron, "agents", agents))
        server = self._wait_for_state_change(self.request(), "ACTIVE")
        self.assertEqual("good", server["OS-EXT-SRV-ATTR:host"])


class Notifications(test_instance.TestInstanceNotificationSample):
    """Nova's tests of a boot's notifications, except that a build may list its addresses early."""

    def _verify_notification(self, name, replacements=None, actual=None):
        early = name in ("instance-create-start", "instance-create-error") or (
            name == "instance-update" and "ip_addresses" not in replacements
        )
        if early:
            replacements = {**replacements, "ip_addresses": self.ANY}
        super()._verify_notification(name, replacements, actual)

    def _delete_server(self, server):
        if server["status"] == "ERROR":  # The sweep frees the ports of a build that was aborted.
            down = {"port": {"status": "DOWN"}}  # The fixture's port is ACTIVE even with no guest.
            self.neutron.update_port(self.neutron.port_1["id"], down)
            self._wait_for_server_parameter(server, {"addresses": {}}, max_retries=40)
        super()._delete_server(server)


for _name in dir(Notifications):
    if _name.startswith("test_") and not _name.startswith(("test_create_de", "test_create_server")):
        setattr(Notifications, _name, None)
