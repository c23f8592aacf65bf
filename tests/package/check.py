"""Build and install the last commit as its users do, outside the checkout, and run the demo.

It takes minutes and needs a package index, so pytest does not run it: `tox -e package` does.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGES = ("flows", "orchestrator")
NOT_SHIPPED = (".ci/", ".gitignore")
SERVERS = {"glance", "keystone", "neutron", "nova", "openstack-placement"}
NOVA = "nova==34.0.0"
# The drop-ins import Nova, and the sandbox the other servers.
IMPORT_THE_REST = """
import importlib, pkgutil, flows, orchestrator
for package in (flows, orchestrator):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if not module.name.startswith(("orchestrator.nova.", "orchestrator.sandbox.")):
            if module.name != "orchestrator.store.migrations.env":
                importlib.import_module(module.name)
"""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {otherwise}")


def run(*words: object, status: int = 0) -> str:
    """What the command printed, on either stream."""
    command = [str(word) for word in words]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    expect(done.returncode == status, f"{command} exited {done.returncode}:\n{done.stdout}")
    return done.stdout


def passed(what: str) -> None:
    print(f"ok  {what}", flush=True)


class Venv:
    def __init__(self, name: str, python: str, uv: bool) -> None:
        run(python, "-m", "venv", name)
        self.bin, self._uv = Path(name, "bin").absolute(), uv
        self.python = self.bin / "python"
        self.version = run(self.python, "--version").strip()

    def install(self, requirement: object) -> None:
        if self._uv:
            run("uv", "pip", "install", "--compile-bytecode", "--python", self.python, requirement)
        else:
            run(self.bin / "pip", "install", requirement)
        run(self.bin / "pip", "check")

    def installed(self) -> dict[str, str]:
        listed = json.loads(run(self.bin / "pip", "list", "--format=json"))
        return {each["name"].lower().replace("_", "-"): each["version"] for each in listed}


def expect_files(archive: Path, found: Iterable[str], wanted: Iterable[str]) -> None:
    missing = sorted(set(wanted) - set(found))
    expect(not missing, f"{archive.name} lacks {missing}")


def build(clone: Path) -> Path:
    """`build` makes the wheel from the sdist. A clone has no stale egg-info to fill in gaps."""
    run(sys.executable, "-m", "build", "--outdir", "dist", clone)
    [sdist], [wheel] = Path("dist").glob("*.tar.gz"), Path("dist").glob("*.whl")
    tracked = run("git", "-C", clone, "ls-files").splitlines()
    with tarfile.open(sdist) as tar:
        found = [name.partition("/")[2] for name in tar.getnames()]
    expect_files(sdist, found, (name for name in tracked if not name.startswith(NOT_SHIPPED)))
    with zipfile.ZipFile(wheel) as archive:
        found = [name for name in archive.namelist() if ".dist-info/" not in name]
    expect_files(wheel, found, (name for name in tracked if name.split("/")[0] in PACKAGES))
    expect_files(wheel, found, (f"{package}/py.typed" for package in PACKAGES))
    strays = [name for name in found if name.split("/")[0] not in PACKAGES]
    expect(not strays, f"{wheel.name} also holds {strays}")
    passed("the sdist holds the tree, and its wheel the packages, with py.typed and the migrations")
    return wheel.absolute()


def check_base(venv: Venv) -> None:
    installed = venv.installed()
    expect(not SERVERS & set(installed), f"the base install has {SERVERS & set(installed)}")
    run(venv.python, "-c", IMPORT_THE_REST)
    synced = json.loads(run(venv.bin / "portctl", "db", "sync", "-f", "json"))
    expect(synced["revision"], "db sync ran no migration")
    for namespace, option in (
        ("port_orchestrator", "#hold_seconds"),
        ("port_orchestrator.nova", "#prepare_timeout"),
    ):
        sample = run(venv.bin / "oslo-config-generator", "--namespace", namespace)
        expect(option in sample, f"the generator finds no {option} in {namespace}")
    said = run(venv.bin / "portctl", "demo", status=1)
    expect("[sandbox]" in said, f"without its extra, the demo says: {said}")
    check_conductor(venv)
    passed(f"{venv.version}: the base install ({len(installed)} packages, no server) works")


def check_conductor(venv: Venv) -> None:
    """The signals are those of etc/port-conductor.service."""
    config, log = Path("conductor.conf"), Path("conductor.log")
    config.write_text(f"[DEFAULT]\ntransport_url = fake:/\nlog_file = {log}\n")
    log.write_text("")
    with subprocess.Popen([venv.bin / "port-conductor", "--config-file", config]) as process:
        try:
            for words, then in (("is serving", signal.SIGHUP), ("was reloaded", signal.SIGTERM)):
                give_up = time.monotonic() + 60
                while words not in log.read_text():
                    alive = process.poll() is None and time.monotonic() < give_up
                    expect(alive, f"port-conductor did not log {words!r}:\n{log.read_text()}")
                    time.sleep(0.1)
                process.send_signal(then)
            expect(process.wait(60) == 0, f"port-conductor did not drain:\n{log.read_text()}")
        finally:
            process.kill()


def check_demo(venv: Venv, source: str) -> None:
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as home:
        said = run("env", f"HOME={home}", f"TMPDIR={home}", venv.bin / "portctl", "demo")
        expect(not os.listdir(home), f"the demo left {os.listdir(home)}")
    seconds = time.monotonic() - began
    expect(said.endswith("sandbox up\n"), f"the demo said:\n{said}")
    passed(f"{venv.version}: the demo, from {source}, in {seconds:.0f} s")


def check_beside_nova(venv: Venv, wheel: Path) -> None:
    venv.install(NOVA)
    before = venv.installed()
    venv.install(wheel)
    changed = sorted(before.items() - venv.installed().items())
    expect(not changed, f"installing beside Nova replaced {changed}")
    for program, module in (("port-nova-conductor", "conductor"), ("port-nova-compute", "compute")):
        run(venv.bin / program, "--version")
        run(venv.python, "-c", f"import nova.cmd.{module}, orchestrator.nova.{module}.manager")
    passed(f"{venv.version}: beside {NOVA}, with none of its packages replaced")


def check_readme(clone: Path) -> None:
    """Its commands as they are written, each in a shell and a checkout of its own."""
    commands = re.findall(r"^   (python3 -m venv .*)", (clone / "README.rst").read_text(), re.M)
    expect(len(commands) == 2, f"the README has these commands: {commands}")
    for number, command in enumerate(commands):
        run("git", "clone", clone, f"readme-{number}")
        began = time.monotonic()
        with contextlib.chdir(f"readme-{number}"):
            last = run("sh", "-c", command).strip().splitlines()[-1]
        passed(f"{command}\n    in {time.monotonic() - began:.0f} s: {last.strip()}")


def _program(name: str) -> str:
    path = shutil.which(name)
    expect(path, f"{name} is not found; give its path")
    return os.path.abspath(str(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--oldest", default="python3.11", help="installs the wheel (%(default)s)")
    add("--newest", default="python3.13", help="installs the URL (%(default)s)")
    add("--uv", action="store_true", help="install with uv, which is faster than pip")
    add("--readme", action="store_true", help="run the README's two commands instead")
    args = parser.parse_args()
    if not args.readme:
        args.oldest, args.newest = _program(args.oldest), _program(args.newest)
    for name in list(os.environ):
        if name.startswith("OS_") or name == "PYTHONPATH":
            del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ.update(XDG_STATE_HOME=scratch, PIP_DISABLE_PIP_VERSION_CHECK="1")
        clone = Path("clone").absolute()
        run("git", "clone", CHECKOUT, clone)
        if args.readme:
            check_readme(clone)
            return
        wheel = build(clone)

        venv = Venv("wheel", args.oldest, args.uv)
        venv.install(wheel)
        check_base(venv)
        venv.install(f"{wheel}[sandbox]")
        check_demo(venv, "the wheel")

        venv = Venv("git", args.newest, args.uv)
        venv.install(f"port-orchestrator[sandbox] @ git+{clone.as_uri()}")
        check_demo(venv, "a git URL")

        check_beside_nova(Venv("nova", args.oldest, args.uv), wheel)


if __name__ == "__main__":
    main()
