"""Nova's fake hypervisor, with faults, PCI devices, and libvirt's way of plugging VIFs."""

import json
import os
import pkgutil
import time

from nova import context as nova_context
from nova import exception, objects
from nova.compute import power_state
from nova.virt import fake, netutils
from oslo_serialization import jsonutils

import pci
import wiring
from settings import ROOT, nova_release

EVENT_TIMEOUT = pkgutil.resolve_name(
    "nova.exception:InstanceEventTimeout" if nova_release() >= 32 else "eventlet:Timeout"
)


class Faults:
    """The files in faults/ that every hypervisor of the test cloud obeys."""

    def _fails(self, step):
        return (ROOT / f"faults/{os.environ['CLOUD_SERVICE']}.{step}").exists()

    def _before_spawn(self, network_info):
        if (download := ROOT / "faults/image_seconds").exists():
            time.sleep(float(download.read_text()))
        while self._fails("slow"):
            time.sleep(0.2)
        vifs = list(network_info or [])  # A real hypervisor needs them before it starts the guest.
        if self._fails("spawn"):
            raise exception.NovaException("injected spawn failure")
        return vifs

    def _after_spawn(self):
        if self._fails("start"):
            raise exception.NovaException("injected spawn failure, with the ports plugged")


class LabDriver(Faults, fake.FakeDriverWithoutFakeNodes):
    def init_host(self, host):
        super().init_host(host)
        # Real guests outlive nova-compute.
        for each in objects.InstanceList.get_by_host(nova_context.get_admin_context(), host):
            if each.power_state != power_state.NOSTATE:
                self.instances[each.uuid] = fake.FakeInstance(
                    each.name, each.power_state, each.uuid
                )

    def get_available_resource(self, nodename):
        devices = json.dumps(list(pci.devices(self._host)))
        return {**super().get_available_resource(nodename), "pci_passthrough_devices": devices}

    def get_host_uptime(self):
        return f"up {time.monotonic() // 60:.0f} min"

    def get_console_output(self, context, instance):
        """Tempest wants more lines than the three of Nova's fake driver."""
        return "".join(f"line {number}\n" for number in range(20))

    def plug_vifs(self, instance, network_info):
        self._announce(network_info, "up")

    def unplug_vifs(self, instance, network_info):
        self._announce(network_info, "down")

    def spawn(
        self,
        context,
        instance,
        image_meta,
        injected_files,
        admin_password,
        allocations,
        network_info=None,
        block_device_info=None,
        power_on=True,
        accel_info=None,
    ):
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

    def destroy(self, context, instance, network_info, *args, **kwargs):
        if instance.uuid in self.instances:
            self.unplug_vifs(instance, network_info)
        super().destroy(context, instance, network_info, *args, **kwargs)

    def finish_migration(
        self, context, migration, instance, disk_info, network_info, *args, **kwargs
    ):
        super().finish_migration(
            context, migration, instance, disk_info, network_info, *args, **kwargs
        )
        self._record(context, instance, network_info, "finish_migration")
        self.plug_vifs(instance, network_info)  # libvirt does not wait here.

    def finish_revert_migration(
        self,
        context,
        instance,
        network_info,
        migration,
        block_device_info=None,
        power_on=True,
        **kwargs,
    ):
        self._record(context, instance, network_info, "finish_revert_migration")
        self._plug_and_wait(instance, network_info, power_on)
        super().finish_revert_migration(
            context, instance, network_info, migration, block_device_info, power_on, **kwargs
        )

    def live_migration(
        self,
        context,
        instance,
        dest,
        post_method,
        recover_method,
        block_migration=False,
        migrate_data=None,
    ):
        if self._fails("live_migration"):
            return recover_method(context, instance, dest, migrate_data)
        self.instances.pop(instance.uuid, None)
        return post_method(context, instance, dest, block_migration, migrate_data)

    def post_live_migration_at_destination(self, context, instance, network_info, *args, **kwargs):
        super().post_live_migration_at_destination(context, instance, network_info, *args, **kwargs)
        self._record(context, instance, network_info, "live_migration")
        self.plug_vifs(instance, network_info)

    def attach_interface(self, context, instance, image_meta, vif):
        if self._fails("attach"):
            raise exception.InterfaceAttachFailed(instance_uuid=instance.uuid)
        self._record(context, instance, [*_other_vifs(instance, vif), vif], "attach_interface")
        self.plug_vifs(instance, [vif])

    def detach_interface(self, context, instance, vif):
        self._record(context, instance, _other_vifs(instance, vif), "detach_interface")
        self.unplug_vifs(instance, [vif])

    def _announce(self, vifs, state):
        if wiring.mode() == "plug":
            for vif in vifs or []:
                wiring.announce(self._host, vif["id"], state)

    def _plug_and_wait(self, instance, vifs, power_on):
        """As libvirt does with vif_plugging_is_fatal: expect an event for each VIF that is down."""
        if not wiring.mode():
            return

        def refuse(event, instance):
            raise exception.VirtualInterfaceCreateException()

        down = [vif for vif in vifs if power_on and vif.get("active", True) is False]
        events = [("network-vif-plugged", vif["id"]) for vif in down]
        try:
            with self.virtapi.wait_for_instance_event(
                instance, events, wiring.timeout(), error_callback=refuse
            ):
                self.plug_vifs(instance, vifs)
        except EVENT_TIMEOUT as error:
            self.unplug_vifs(instance, vifs)
            raise exception.VirtualInterfaceCreateException() from error

    def _record(self, context, instance, vifs, step):
        """Write down what the guest would get, from the sources that libvirt's driver uses."""
        if not (ROOT / "faults/record_guests").exists():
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
        draft = ROOT / f"log/guests/{instance.uuid}.new"
        draft.write_text(jsonutils.dumps(guest, indent=2))
        draft.replace(draft.with_suffix(".json"))


def _other_vifs(instance, vif):
    return [each for each in instance.get_network_info() if each["id"] != vif["id"]]
