"""Keep a seeded sandbox with the drop-ins running between commands: ``up`` and ``down``.

The detached process holds a lock on the pid file for as long as it lives. We use the pid only
while that lock is held, so we never signal another process that has reused the number.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from orchestrator.sandbox import extra, seed
from orchestrator.sandbox.cloud import Sandbox, check_path
from orchestrator.sandbox.errors import SandboxError
from orchestrator.sandbox.polling import poll
from orchestrator.sandbox.switches import Switches

PID, INFO, LOG, CLOUD = "port-sandbox.pid", "info.json", "daemon.log", "cloud"
START_SECONDS = 300
STOP_SECONDS = 15


@dataclass(frozen=True)
class Info:
    """How to reach a running sandbox."""

    directory: Path
    config_file: Path
    clouds_yaml: Path
    project_id: str
    networks: dict[str, str]
    """Network ids by name."""


def default_directory() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "port-orchestrator", "sandbox")


def up(directory: Path | None = None) -> Info:
    """Start a sandbox that outlives this process, or describe the one that is running there."""
    extra.require()
    directory = (directory or default_directory()).resolve()
    check_path(directory)
    with _exclusive(directory):
        if not _is_running(directory):
            _remove_state(directory)
            _spawn(directory)
        poll(lambda: (directory / INFO).exists() or not _is_running(directory), START_SECONDS)
        if not (directory / INFO).exists():
            _stop(directory)
            log = (directory / LOG).read_text(errors="replace")[-4000:]
            raise SandboxError(f"The sandbox did not start. Its logs are in {directory}.\n{log}")
        return msgspec.json.decode(
            (directory / INFO).read_bytes(), type=Info, dec_hook=lambda kind, value: kind(value)
        )


def down(directory: Path | None = None) -> bool:
    """Stop the sandbox and remove its files. Return whether there was one."""
    directory = (directory or default_directory()).resolve()
    if not directory.exists():
        return False
    with _exclusive(directory):
        if not (directory / PID).exists():
            return False
        _stop(directory)
        _remove_state(directory)
        (directory / PID).unlink()
        with contextlib.suppress(OSError):  # Files that the user put there stay.
            directory.rmdir()
    return True


@contextlib.contextmanager
def _exclusive(directory: Path) -> Iterator[None]:
    """Lock the directory for one command. It must be empty, or belong to a sandbox."""
    try:
        with contextlib.ExitStack() as stack:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            fd = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, fd)
            fcntl.flock(fd, fcntl.LOCK_EX)
            if not (directory / PID).exists() and any(directory.iterdir()):
                raise SandboxError(
                    f"{directory} is not a sandbox's directory: it has other files. "
                    "Choose another with --directory."
                )
            yield
    except OSError as error:
        raise SandboxError(f"Cannot use {directory} as a sandbox's directory: {error}") from error


def _is_running(directory: Path) -> bool:
    with (directory / PID).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _spawn(directory: Path) -> None:
    directory.chmod(0o700)
    with (directory / PID).open("w") as pid_file, (directory / LOG).open("wb") as log:
        fcntl.flock(pid_file, fcntl.LOCK_EX)
        # This child forks the daemon and exits, so the caller is left with no zombie process.
        subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            cwd=directory,
            pass_fds=[pid_file.fileno()],
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            check=False,
        )


def _stop(directory: Path) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        if not _is_running(directory):
            return
        pid = (directory / PID).read_text()
        if not pid.isdecimal():
            raise SandboxError(f"{directory / PID} does not contain the sandbox's process ID.")
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), number)
        poll(lambda: not _is_running(directory), STOP_SECONDS, interval=0.05)


def _remove_state(directory: Path) -> None:
    (directory / INFO).unlink(missing_ok=True)
    (directory / LOG).unlink(missing_ok=True)
    if (directory / CLOUD).exists():
        shutil.rmtree(directory / CLOUD)


def _serve(directory: Path) -> None:
    if pid := os.fork():
        (directory / PID).write_text(str(pid))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), Sandbox(directory / CLOUD) as cloud:
            networks = seed.usual_networks(cloud)
            seed.flavors(cloud)
            seed.image(cloud)
            cloud.use_drop_ins()
            Switches(cloud.root).vif_plugged.write_text("plug")  # Ports then become ACTIVE.
            info = Info(directory, cloud.config_file, cloud.clouds_yaml, cloud.project_id, networks)
            draft = cloud.root / INFO
            draft.write_bytes(msgspec.json.encode(info, enc_hook=str))
            draft.rename(directory / INFO)
            cloud.until("the sandbox's removal", lambda: not cloud.root.exists(), float("inf"))
    except SandboxError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _serve(Path.cwd())
