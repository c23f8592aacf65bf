"""Each host's SR-IOV devices. No two hosts have an address in common."""

from collections.abc import Iterator

from orchestrator.sandbox.topology import FABRIC, HOSTS

FUNCTIONS = ("pf0", "pf1")
VFS_PER_FUNCTION = 4
VENDOR, PF_PRODUCT, VF_PRODUCT = "8086", "10fb", "10ed"
DEVICE_SPEC = {"vendor_id": VENDOR, "product_id": VF_PRODUCT, "physical_network": FABRIC}


def _address(host: str, function: str, number: int) -> str:
    return f"0000:{list(HOSTS).index(host) + 1}{FUNCTIONS.index(function)}:00.{number}"


def virtual_functions(host: str, function: str) -> list[str]:
    """The PCI addresses that a port's pci_slot may have on this physical function."""
    return [_address(host, function, number + 1) for number in range(VFS_PER_FUNCTION)]


def devices(host: str) -> Iterator[dict[str, object]]:
    """Yield the host's devices as a virt driver reports them."""

    def device(address: str, kind: str, product: str, **fields: object) -> dict[str, object]:
        return {
            "address": address,
            "dev_type": kind,
            "vendor_id": VENDOR,
            "product_id": product,
            "label": f"label_{VENDOR}_{product}",
            "numa_node": 0,
            **fields,
        }

    for function in FUNCTIONS:
        parent = _address(host, function, 0)
        mac = f"b4:96:91:00:00:{parent.split(':')[1]}"
        yield device(parent, "type-PF", PF_PRODUCT, parent_addr=None, mac_address=mac)
        for address in virtual_functions(host, function):
            yield device(address, "type-VF", VF_PRODUCT, parent_addr=parent, parent_ifname=function)
