"""The two hypervisors that plug real ports into OVN."""

from nova.virt.libvirt import driver, vif
from orchestrator.sandbox.hypervisor import Faults, LabDriver


class PluggingDriver(LabDriver):
    """It has no guests, but plugs as libvirt's driver does: a tap on br-int, which OVN sees."""

    def plug_vifs(self, instance, network_info):
        for each in network_info or []:
            vif.LibvirtGenericVIFDriver().plug(instance, each)

    def unplug_vifs(self, instance, network_info):
        for each in network_info or []:
            vif.LibvirtGenericVIFDriver().unplug(instance, each)

    def destroy(self, context, instance, network_info, *args, **kwargs):
        self.unplug_vifs(instance, network_info)
        super().destroy(context, instance, network_info, *args, **kwargs)

    def migrate_disk_and_power_off(self, context, instance, dest, flavor, network_info, *a, **kw):
        self.unplug_vifs(instance, network_info)

    def pre_live_migration(
        self, context, instance, block_device_info, network_info, disk_info, migrate_data
    ):
        self.plug_vifs(instance, network_info)
        return migrate_data

    def post_live_migration_at_source(self, context, instance, network_info):
        self.unplug_vifs(instance, network_info)

    def rollback_live_migration_at_destination(self, context, instance, network_info, *a, **kw):
        self.unplug_vifs(instance, network_info)


class GuestDriver(Faults, driver.LibvirtDriver):
    def spawn(self, *args, network_info=None, **kwargs):
        """Nova's compute manager always passes `network_info` by name."""
        self._before_spawn(network_info)
        super().spawn(*args, network_info=network_info, **kwargs)
        self._after_spawn()

    def live_migration(self, context, instance, dest, post, recover, block=False, data=None):
        if self._fails("live_migration"):
            return recover(context, instance, dest, data)
        return super().live_migration(context, instance, dest, post, recover, block, data)

    def _parse_migration_flags(self):
        super()._parse_migration_flags()
        # The hosts share one local folder, which libvirt does not take for shared storage.
        self._live_migration_flags |= driver.libvirt.VIR_MIGRATE_UNSAFE
