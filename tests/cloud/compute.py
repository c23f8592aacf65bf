"""nova-compute, or the profile's replacement for it, on one of the test cloud's hypervisors."""

from nova.cmd import compute  # noqa: I001 - picks the concurrency backend, so it comes first

import os
import pkgutil

from nova.virt import fake

from cloud import LIBVIRT, OVN, profile

DRIVER = "hypervisor:LabDriver"
if OVN:
    DRIVER = "dataplane.drivers:" + ("GuestDriver" if LIBVIRT else "PluggingDriver")
fake.LabDriver = pkgutil.resolve_name(DRIVER)  # Nova loads drivers from under nova.virt only.
chosen = profile()
if "compute_main" in chosen and os.environ["CLOUD_SERVICE"] not in chosen["stock_hosts"]:
    pkgutil.resolve_name(chosen["compute_main"])()
else:
    compute.main()
