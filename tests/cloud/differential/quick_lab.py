"""The acceptance suite's lab, with cheaper reads, because hundreds of cases use it."""

from contextlib import ExitStack, suppress

from harness import Lab, NotFound, eventually
from tools import sql


def wait_for(check, seconds=120):
    return eventually(lambda: check() or False, seconds, every=0.1)


def briefly(check, seconds):
    """Wait for something that may never happen. Whoever reads the state next will notice."""
    with suppress(AssertionError):
        eventually(check, seconds)


class QuickLab(Lab):
    def __init__(self):
        super().__init__()
        self.last = self.undo.enter_context(ExitStack())  # For what networks and ports refer to.

    def bystander(self, network, **fields):
        """A port of the operator's."""
        self.older.add(self.make("port", network_id=network["id"], **fields)["id"])

    def allocations(self):
        found = {}
        for consumer, provider, resource, used in sql(
            "placement",
            "select consumer_id, p.uuid, c.name, used from allocations "
            "join resource_providers p on p.id = resource_provider_id "
            "join resource_classes c on c.id = resource_class_id",
        ):
            found.setdefault(consumer, {}).setdefault(provider, {})[resource] = used
        return found

    def tree(self, host):
        query = (
            "select p.uuid from resource_providers p "
            "join resource_providers root on root.id = p.root_provider_id where root.name = %s"
        )
        return {provider for (provider,) in sql("placement", query, host)}

    def problems(self):
        """What the closing check would complain of now."""
        try:
            return list(self._problems())
        except NotFound as error:
            return [f"still changing: {error}"]

    def _wiring_problems(self, server, ports):
        """The closing check knows no floating IPs. They are compared in the info cache."""
        fixed = {
            network: [ip for ip in ips if ip["OS-EXT-IPS:type"] == "fixed"]
            for network, ips in server["addresses"].items()
        }
        return super()._wiring_problems({**server, "addresses": fixed}, ports)
