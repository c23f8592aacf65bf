"""Which tests run. A name is a package, module, class or test below `nova.tests.functional`."""

CI = (  # The listed failures run too.
    "test_routed_networks",
    "test_servers_resource_request",
    "test_external_networks",
    "test_ip_allocation",
    "regressions",
    "test_servers",
    "notification_sample_tests",
    "test_server_group",
    # Volumes
    "test_boot_from_volume",
    "test_cross_az_attach",
    "test_multiattach",
    "compute.test_attached_volumes",
    # Cells
    "test_cross_cell_migrate",
    "test_scheduler",
    # Moves
    "test_cold_migrate",
    "compute.test_live_migration",
    "libvirt.test_evacuate",
    "libvirt.test_live_migration",
    # Devices and pinned CPUs
    "libvirt.test_pci_sriov_servers",
    "libvirt.test_pci_in_placement",
    "libvirt.test_numa_servers",
    "libvirt.test_numa_live_migration",
    "libvirt.test_vgpu",
)


def is_within(test, name):
    """A test that has scenarios has the scenario's name after its own, in brackets."""
    return test == name or test.startswith((f"{name}.", f"{name}("))


def needs_module(module, names):
    return not names or any(is_within(module, name) or is_within(name, module) for name in names)


def choose(tests, names):
    """With no names, every test runs."""
    if not names:
        return list(tests)
    return list(dict.fromkeys(test for name in names for test in tests if is_within(test, name)))
