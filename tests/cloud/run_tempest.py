"""Run Tempest on stock Nova and on the product. Exit with 1 if a test passes only on stock."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

import cloud
from api import Api
from dataplane.namespaces import inside
from judge.configuration import tempest_conf
from judge.stage import arranged, reporting_ports

ENVIRONMENT = cloud.ROOT / "tempest"
EVERY_MODULE = ["tempest.api.compute", "tempest.scenario.test_network_qos_placement"]
WITH_GUESTS = ["tempest.api.compute.servers.test_attach_interfaces"]


def install():
    """Tempest gets an environment of its own, so that it changes no version in the cloud's."""
    if not (ENVIRONMENT / "bin/tempest").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        packages = ["tempest~=47.0", "pytest", "pytest-xdist"]
        subprocess.run([ENVIRONMENT / "bin/pip", "install", "-q", *packages], check=True)


def outcomes(report):
    found = {}
    for case in ElementTree.parse(report).iter("testcase"):
        marks = {child.tag for child in case}
        bad = "failed" if marks & {"failure", "error"} else None
        name = f"{case.get('classname')}.{case.get('name')}"
        found[name] = bad or ("skipped" if "skipped" in marks else "passed")
    return found


def run_module(module, workspace, workers):
    """A scenario shares its network with every project, so no other test may run beside it."""
    report, scenario = workspace / f"{module}.xml", ".scenario" in module
    command = [ENVIRONMENT / "bin/python", "-m", "pytest", "-q", "--tb=no", "--disable-warnings"]
    command += [f"-n{0 if scenario else workers}", "--dist=loadscope"]
    command += [f"--junitxml={report}", "--pyargs", module]
    with reporting_ports() if scenario else nullcontext():
        status = subprocess.call(
            inside("outside", *command) if cloud.OVN else command,
            cwd=workspace,
            env={**os.environ, "TEMPEST_CONFIG_DIR": str(workspace)},
        )
    if status > 1:
        sys.exit(f"Tempest could not run {module}: pytest exited with {status}.")
    return outcomes(report)


def play(profile, modules, workers):
    """Return each module's results. The reports, with the cause of each failure, stay in log/."""
    cloud.use(profile)
    prefix = f"tempest-{Path(profile).stem}-"
    admin, workspace = Api(), Path(tempfile.mkdtemp(prefix=prefix, dir=cloud.ROOT / "log"))
    with arranged(admin) as public:
        (workspace / "tempest.conf").write_text(tempest_conf(admin, workspace, public))
        return {module: run_module(module, workspace, workers) for module in modules}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "modules", nargs="*", default=WITH_GUESTS if cloud.LIBVIRT else EVERY_MODULE
    )
    parser.add_argument("--workers", type=int, default=2, help="test classes that run at once")
    parser.add_argument("--stock", type=Path, help="keep stock's results here, and use them again")
    options = parser.parse_args()
    install()
    kept = options.stock and options.stock.exists()
    stock = json.loads(options.stock.read_text()) if kept else {}
    if missing := [module for module in options.modules if module not in stock]:
        stock |= play("stock", missing, options.workers)
        if options.stock:
            options.stock.write_text(json.dumps(stock, indent=1))
    good = True
    for module, ours in play(cloud.PROFILE, options.modules, options.workers).items():
        for side, results in {"stock": stock[module], "ours": ours}.items():
            print(module, side, dict(Counter(results.values())))
        passed = [name for name, result in stock[module].items() if result == "passed"]
        worse = [name for name in passed if ours.get(name) != "passed"]
        for name in worse:
            print(f"passes only on stock Nova: {name}")
        if not passed:
            print(f"No test of {module} passes on stock Nova, so there is nothing to compare.")
        good &= bool(passed) and not worse
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
