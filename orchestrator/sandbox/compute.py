"""Run a compute on a simulated hypervisor: ``-m ...compute DRIVER MAIN ARGUMENT...``.

DRIVER and MAIN are written as ``module:name``. MAIN is nova-compute's, or its replacement's.
"""

import pkgutil
import sys


def main() -> None:
    driver, command = sys.argv[1:3]
    del sys.argv[1:3]
    pkgutil.resolve_name("nova.cmd.compute")  # It picks the concurrency backend, so it comes first.
    # Nova loads drivers from under nova.virt only.
    pkgutil.resolve_name("nova.virt.fake").LabDriver = pkgutil.resolve_name(driver)
    pkgutil.resolve_name(command)()


if __name__ == "__main__":
    main()
