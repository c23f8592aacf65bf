"""Make the installed Nova look like a checkout, with the samples that its tests compare with."""

import subprocess
import sys
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path


def ensure():
    """Return a directory to import Nova from. It is made once, in the virtual environment."""
    nova = metadata.distribution("nova")
    name = f"nova-{nova.version}"
    checkout = Path(sys.prefix, f"{name}-samples")
    if not checkout.exists():
        with tempfile.TemporaryDirectory(dir=sys.prefix) as scratch:
            download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", scratch]
            subprocess.run([*download, "--no-binary=nova", f"nova=={nova.version}"], check=True)
            wanted = (f"{name}/doc/api_", f"{name}/doc/notification_samples/", f"{name}/etc/")
            with tarfile.open(Path(scratch, f"{name}.tar.gz")) as source:
                samples = [each for each in source if each.name.startswith(wanted)]
                source.extractall(scratch, samples, filter="data")
            Path(scratch, name, "nova").symlink_to(nova.locate_file("nova"))
            Path(scratch, name).rename(checkout)
    return checkout
