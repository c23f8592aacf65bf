"""The real data plane of the test cloud: OVN, and libvirt with QEMU. See ../README.md."""
