"""Run Tempest on stock Nova and on the product. Exit with 1 if a test passes only on stock."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import cloud
from api import Api
from dataplane.namespaces import inside
from judge.configuration import tempest_conf
from judge.stage import arranged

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


def play(profile, modules, workers):
    cloud.use(profile)
    admin, workspace = Api(), Path(tempfile.mkdtemp(prefix="tempest-", dir=cloud.ROOT / "log"))
    command = [ENVIRONMENT / "bin/python", "-m", "pytest", "-q", "--tb=line", "--junitxml=out.xml"]
    command += ["--disable-warnings", f"-n{workers}", "--dist=loadscope", "--pyargs", *modules]
    with arranged(admin) as public:
        (workspace / "tempest.conf").write_text(tempest_conf(admin, workspace, public))
        status = subprocess.call(
            inside("outside", *command) if cloud.OVN else command,
            cwd=workspace,
            env={**os.environ, "TEMPEST_CONFIG_DIR": str(workspace)},
        )
    if status > 1:
        sys.exit(f"Tempest did not run: pytest exited with {status}.")
    return outcomes(workspace / "out.xml")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "modules", nargs="*", default=WITH_GUESTS if cloud.LIBVIRT else EVERY_MODULE
    )
    parser.add_argument("--workers", type=int, default=2, help="test classes that run at once")
    parser.add_argument("--stock", type=Path, help="keep stock's results here, and use them again")
    options = parser.parse_args()
    install()
    if options.stock and options.stock.exists():
        stock = json.loads(options.stock.read_text())
    else:
        stock = play("stock", options.modules, options.workers)
        if options.stock:
            options.stock.write_text(json.dumps(stock, indent=1))
    ours = play(str(cloud.HERE / "profile.json"), options.modules, options.workers)
    for side, results in {"stock": stock, "ours": ours}.items():
        print(side, dict(Counter(results.values())))
    worse = [name for name in ours if stock.get(name) == "passed" and ours[name] != "passed"]
    for name in worse:
        print(f"passes only on stock Nova: {name}")
    return bool(worse) or "passed" not in ours.values()


if __name__ == "__main__":
    sys.exit(main())
