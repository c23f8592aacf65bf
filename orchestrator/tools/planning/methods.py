"""Choose how a server can leave its host, by Nova's rules. This module does no I/O."""

from dataclasses import dataclass

from flows.model import NOVA
from flows.model.enums import StrEnum
from orchestrator.clients.servers import Server
from orchestrator.tools.planning.guests import Guest


class Method(StrEnum):
    LIVE = "live"
    COLD = "cold"
    EVACUATE = "evacuate"
    SHELVED = "shelved"  # It is offloaded, or gets a new address, and stays shelved.
    CALLER = "caller"  # The server is not Nova's, so its own caller must move it.


@dataclass(frozen=True)
class Blocker:
    reason: str
    fix: str
    port: str | None = None


STATES = {
    Method.LIVE: ("active", "paused"),
    Method.COLD: ("active", "stopped"),
    Method.EVACUATE: ("active", "stopped", "error"),
    Method.SHELVED: ("shelved", "shelved_offloaded"),
}
WAYS_OUT = {
    "paused": "unpause it",
    "suspended": "resume it",
    "rescued": "unrescue it",
    "resized": "confirm or revert its resize or migration",
    "soft-delete": "restore it, or force its delete",
    "error": "give it a hard reboot, or delete it",
}
# For each extra spec: what the server then has, and the methods that Nova refuses.
DEVICES = {
    "pci_passthrough:alias": ("a PCI device", {Method.LIVE}),
    "hw:mem_encryption": ("encrypted memory", {Method.LIVE}),
    "hw:tpm_version": ("a virtual TPM", {Method.LIVE, Method.EVACUATE}),
    "accel:device_profile": ("an accelerator", {Method.LIVE, Method.COLD}),
}
OFF = ("", "0", "f", "false", "n", "no", "off")
ACCELERATED_PORTS = ("accelerator-direct", "accelerator-direct-physical")


def busy(server: Server, way_out: str = "") -> Blocker:
    state = server.task or server.state
    way_out = way_out or WAYS_OUT.get(state, "wait for it to end, or end it")
    return Blocker("SERVER_BUSY", f"the server's state is {state}; {way_out}")


def _asks_for(server: Server, key: str) -> bool:
    """An image's property has the name of the extra spec, with an underscore for the colon."""
    values = server.extra_specs.get(key, ""), server.image_properties.get(key.replace(":", "_"), "")
    return any(each.strip().lower() not in OFF for each in values)


def choose(guest: Guest, *, readdress: bool) -> tuple[Method | None, list[Blocker]]:
    """Prefer a live migration, because it does not restart the guest. It keeps every address."""
    server = guest.server
    if guest.caller != NOVA:
        return Method.CALLER, []
    is_down = bool(guest.source and guest.source.compute and not guest.source.compute.up)
    start = f"start nova-compute on {server.host}"
    state = busy(server, start if is_down else "")
    if server.state in STATES[Method.SHELVED]:
        return (None, [state]) if is_down or server.task else (Method.SHELVED, [])
    blockers = []
    if any(port.bound_by_ironic for port in guest.ports):
        blockers.append(Blocker("NOT_MOVABLE", "Nova cannot migrate a bare metal server"))
    if any(port.vnic_type in ACCELERATED_PORTS for port in guest.ports):
        fix = "Nova cannot move a server that has an accelerator's port"
        blockers.append(Blocker("NOT_MOVABLE", fix))
    if readdress and server.config_drive and not is_down:
        fix = "a migration keeps its old config drive; shelve it, drain again, and unshelve it"
        blockers.append(Blocker("CONFIG_DRIVE", fix))
    devices = [device for key, device in DEVICES.items() if _asks_for(server, key)]
    owners_key = server.extra_specs.get("hw:tpm_secret_security") != "deployment"
    if _asks_for(server, "hw:tpm_version") and owners_key and not is_down:
        # Nova accepts the move, stops the guest, and then cannot start it with our token.
        fix = "only its owner can unlock its virtual TPM; ask the owner to migrate or resize it"
        blockers.append(Blocker("NOT_MOVABLE", fix))
    migrations = (Method.COLD,) if readdress else (Method.LIVE, Method.COLD)
    possible = (Method.EVACUATE,) if is_down else migrations
    allowed = [each for each in possible if not any(each in refused for _, refused in devices)]
    if not allowed:
        has = " and ".join(name for name, _ in devices)
        fix = f"Nova cannot {'evacuate' if is_down else 'migrate'} a server that has {has}"
        blockers.append(Blocker("NOT_MOVABLE", f"{fix}; {start}" if is_down else fix))
    if is_down and server.state == "error" and not server.powered_on:
        fix = f"an evacuation from ERROR would start its guest; evacuate it yourself, or {start}"
        blockers.append(Blocker("NOT_MOVABLE", fix))
    # An evacuation also rescues a server whose task will never end.
    idle = server.launched_at and (is_down or not server.task)
    if not (fitting := [m for m in allowed or possible if idle and server.state in STATES[m]]):
        blockers.append(state)
    return (None, blockers) if blockers else (fitting[0], [])
