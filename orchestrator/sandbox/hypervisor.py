"""Nova's fake hypervisor, with faults, PCI devices, and libvirt's way of plugging VIFs."""

import json
import pkgutil
import time
from importlib import metadata
from pathlib import Path
from typing import Any

from nova import context as nova_context
from nova import exception, objects
from nova.compute import power_state
from nova.conf import CONF
from nova.virt import fake, netutils
from oslo_serialization import jsonutils

from orchestrator.sandbox import pci
from orchestrator.sandbox.switches import Switches

SWITCHES = Switches(Path.cwd())
RELEASE = int(metadata.version("nova").partition(".")[0])
EVENT_TIMEOUT = pkgutil.resolve_name(
    "nova.exception:InstanceEventTimeout" if RELEASE >= 32 else "eventlet:Timeout"
)


class Faults:
    """The files in faults/ that every hypervisor obeys."""

    def _fails(self, step: str) -> bool:
        return SWITCHES.fault(CONF.host, step).exists()

    def _before_spawn(self, network_info: Any) -> list[Any]:
        if (download := SWITCHES.directory / "image_seconds").exists():
            time.sleep(float(download.read_text()))
        while self._fails("slow"):
            time.sleep(0.2)
        vifs = list(network_info or [])  # A real hypervisor needs them before it starts the guest.
        if self._fails("spawn"):
            raise exception.NovaException("injected spawn failure")
        return vifs

    def _after_spawn(self) -> None:
        if self._fails("start"):
            raise exception.NovaException("injected spawn failure, with the ports plugged")


class LabDriver(Faults, fake.FakeDriverWithoutFakeNodes):
    vcpus, memory_mb, local_gb = 64, 262144, 2000

    def init_host(self, host: str) -> None:
        super().init_host(host)
        # Real guests outlive nova-compute.
        for each in objects.InstanceList.get_by_host(nova_context.get_admin_context(), host):
            if each.power_state != power_state.NOSTATE:
                self.instances[each.uuid] = fake.FakeInstance(
                    each.name, each.power_state, each.uuid
                )

    def get_available_resource(self, nodename: str) -> dict[str, Any]:
        devices = json.dumps(list(pci.devices(self._host)))
        return {**super().get_available_resource(nodename), "pci_passthrough_devices": devices}

    def get_host_uptime(self) -> str:
        return f"up {time.monotonic() // 60:.0f} min"

    def get_console_output(self, context: Any, instance: Any) -> str:
        """Tempest wants more lines than the three of Nova's fake driver."""
        return "".join(f"line {number}\n" for number in range(20))

    def plug_vifs(self, instance: Any, network_info: Any) -> None:
        self._announce(network_info, "up")

    def unplug_vifs(self, instance: Any, network_info: Any) -> None:
        self._announce(network_info, "down")

    def spawn(
        self,
        context: Any,
        instance: Any,
        image_meta: Any,
        injected_files: Any,
        admin_password: Any,
        allocations: Any,
        network_info: Any = None,
        block_device_info: Any = None,
        power_on: bool = True,
        accel_info: Any = None,
    ) -> None:
        vifs = self._before_spawn(network_info)
        if network_info is not None:  # The fake driver's own moves call this without any.
            self._record(context, instance, vifs, "spawn")
            self._plug_and_wait(instance, vifs, power_on)
        super().spawn(
            context,
            instance,
            image_meta,
            injected_files,
            admin_password,
            allocations,
            network_info,
            block_device_info,
            power_on,
            accel_info,
        )
        self._after_spawn()

    def destroy(
        self, context: Any, instance: Any, network_info: Any, *args: Any, **kwargs: Any
    ) -> None:
        if instance.uuid in self.instances:
            self.unplug_vifs(instance, network_info)
        super().destroy(context, instance, network_info, *args, **kwargs)

    def finish_migration(
        self,
        context: Any,
        migration: Any,
        instance: Any,
        disk_info: Any,
        network_info: Any,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().finish_migration(
            context, migration, instance, disk_info, network_info, *args, **kwargs
        )
        self._record(context, instance, network_info, "finish_migration")
        self.plug_vifs(instance, network_info)  # libvirt does not wait here.

    def finish_revert_migration(
        self,
        context: Any,
        instance: Any,
        network_info: Any,
        migration: Any,
        block_device_info: Any = None,
        power_on: bool = True,
        **kwargs: Any,
    ) -> None:
        self._record(context, instance, network_info, "finish_revert_migration")
        self._plug_and_wait(instance, network_info, power_on)
        super().finish_revert_migration(
            context, instance, network_info, migration, block_device_info, power_on, **kwargs
        )

    def live_migration(
        self,
        context: Any,
        instance: Any,
        dest: str,
        post_method: Any,
        recover_method: Any,
        block_migration: bool = False,
        migrate_data: Any = None,
    ) -> Any:
        if self._fails("live_migration"):
            return recover_method(context, instance, dest, migrate_data)
        self.instances.pop(instance.uuid, None)
        return post_method(context, instance, dest, block_migration, migrate_data)

    def post_live_migration_at_destination(
        self, context: Any, instance: Any, network_info: Any, *args: Any, **kwargs: Any
    ) -> None:
        super().post_live_migration_at_destination(context, instance, network_info, *args, **kwargs)
        self._record(context, instance, network_info, "live_migration")
        self.plug_vifs(instance, network_info)

    def attach_interface(self, context: Any, instance: Any, image_meta: Any, vif: Any) -> None:
        if self._fails("attach"):
            raise exception.InterfaceAttachFailed(instance_uuid=instance.uuid)
        self._record(context, instance, [*_other_vifs(instance, vif), vif], "attach_interface")
        self.plug_vifs(instance, [vif])

    def detach_interface(self, context: Any, instance: Any, vif: Any) -> None:
        self._record(context, instance, _other_vifs(instance, vif), "detach_interface")
        self.unplug_vifs(instance, [vif])

    def _announce(self, vifs: Any, state: str) -> None:
        if SWITCHES.ports_come_up_at() == "plug":
            for vif in vifs or []:
                SWITCHES.announce(self._host, vif["id"], state)

    def _plug_and_wait(self, instance: Any, vifs: Any, power_on: bool) -> None:
        """As libvirt does with vif_plugging_is_fatal: expect an event for each VIF that is down."""
        if not SWITCHES.ports_come_up_at():
            return

        def refuse(event: str, instance: Any) -> None:
            raise exception.VirtualInterfaceCreateException()

        down = [vif for vif in vifs if power_on and vif.get("active", True) is False]
        events = [("network-vif-plugged", vif["id"]) for vif in down]
        try:
            with self.virtapi.wait_for_instance_event(
                instance, events, SWITCHES.event_seconds(), error_callback=refuse
            ):
                self.plug_vifs(instance, vifs)
        except EVENT_TIMEOUT as error:
            self.unplug_vifs(instance, vifs)
            raise exception.VirtualInterfaceCreateException() from error

    def _record(self, context: Any, instance: Any, vifs: Any, step: str) -> None:
        """Write down what the guest would get, from the sources that libvirt's driver uses."""
        if not (SWITCHES.directory / "record_guests").exists():
            return
        rows = objects.VirtualInterfaceList.get_by_instance_uuid(context, instance.uuid)
        tags = {row.address: row.tag for row in rows if row.tag}
        guest = {
            "host": self._host,
            "step": step,
            "network_data": netutils.get_network_metadata(vifs),
            "devices": [
                {"type": "nic", "mac": vif["address"], "tags": [tags[vif["address"]]]}
                for vif in vifs
                if vif["address"] in tags
            ],
            "network_info": list(vifs),
        }
        draft = SWITCHES.guests / f"{instance.uuid}.new"
        draft.write_text(jsonutils.dumps(guest, indent=2))
        draft.replace(draft.with_suffix(".json"))


def _other_vifs(instance: Any, vif: Any) -> list[Any]:
    return [each for each in instance.get_network_info() if each["id"] != vif["id"]]
