"""Choose how a server can leave its host, by Nova's rules. This module does no I/O."""

from dataclasses import dataclass

from flows.model import NOVA
from flows.model.enums import StrEnum
from orchestrator.tools.planning.guests import Guest


class Method(StrEnum):
    LIVE = "live"
    COLD = "cold"
    EVACUATE = "evacuate"
    CALLER = "caller"  # The server is not Nova's, so its own caller must move it.


@dataclass(frozen=True)
class Obstacle:
    reason: str
    fix: str


STATES = {
    Method.LIVE: ("active", "paused"),
    Method.COLD: ("active", "stopped"),
    Method.EVACUATE: ("active", "stopped", "error"),
}
WAYS_OUT = {
    "paused": "unpause it",
    "suspended": "resume it",
    "rescued": "unrescue it",
    "resized": "confirm or revert its resize or migration",
    "shelved": "offload it",
    "error": "give it a hard reboot, or delete it",
}
# For each extra spec of a flavor: what the server then has, and the methods that Nova refuses.
DEVICES = {
    "pci_passthrough:alias": ("a PCI device", {Method.LIVE}),
    "hw:mem_encryption": ("encrypted memory", {Method.LIVE}),
    "hw:tpm_version": ("a virtual TPM", {Method.LIVE, Method.EVACUATE}),
    "accel:device_profile": ("an accelerator", {Method.LIVE, Method.COLD}),
}
OFF = ("", "0", "f", "false", "n", "no", "off")
ACCELERATED_PORTS = ("accelerator-direct", "accelerator-direct-physical")


def choose(guest: Guest) -> Method | Obstacle:
    """Prefer a live migration, because it does not restart the guest."""
    server, compute = guest.server, guest.source.compute
    if guest.caller != NOVA:
        return Method.CALLER
    if any(port.bound_by_ironic for port in guest.ports):
        return Obstacle("NOT_MOVABLE", "Nova cannot migrate a bare metal server")
    if any(port.vnic_type in ACCELERATED_PORTS for port in guest.ports):
        return Obstacle("NOT_MOVABLE", "Nova cannot move a server that has an accelerator's port")
    is_down = bool(compute and not compute.up)
    start = f"start nova-compute on {server.host}"
    devices = [
        device
        for key, device in DEVICES.items()
        if guest.extra_specs.get(key, "").strip().lower() not in OFF
    ]
    allowed = [
        method
        for method in ((Method.EVACUATE,) if is_down else (Method.LIVE, Method.COLD))
        if not any(method in refused for _, refused in devices)
    ]
    if not allowed:
        has = " and ".join(name for name, _ in devices)
        fix = f"Nova cannot {'evacuate' if is_down else 'migrate'} a server that has {has}"
        return Obstacle("NOT_MOVABLE", f"{fix}; {start}" if is_down else fix)
    for method in allowed:
        # An evacuation also rescues a server whose task will never end.
        if server.launched_at and server.state in STATES[method] and (is_down or not server.task):
            return method
    state = server.task or server.state
    way_out = start if is_down else WAYS_OUT.get(state, "wait for it to end, or end it")
    return Obstacle("SERVER_BUSY", f"the server's state is {state}; {way_out}")
