"""Compare our hooks and overrides with the source of Nova in each release that we support.

    python -m tests.versions.hooks [RELEASE...]

It downloads each Nova without its dependencies, and exits with 1 if there is a difference.
"""

import argparse
import ast
import inspect
import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.nova import internals
from tests.versions.releases import NOVA, REPOSITORY
from tests.versions.source import Source, compiled


def overrides(directory=REPOSITORY):
    """Each method of our subclasses of Nova's classes, with its path in Nova if it had one."""
    source = Source(directory)
    for file in sorted((directory / "orchestrator/nova").rglob("*.py")):
        module = ".".join(file.relative_to(directory).with_suffix("").parts)
        for ours in source.classes(module):
            for base in (each for each in source.bases(module, ours) if each.startswith("nova.")):
                for method in ours.body:
                    if isinstance(method, ast.FunctionDef) and method.name != "__init__":
                        yield _hook(method) or f"{base}.{method.name}", compiled(method)


def _hook(method):
    """The path that a decorator such as `@internals.cold_migrate.override` stands for."""
    for decorator in method.decorator_list:
        match ast.unparse(decorator).split("."):
            case ["internals", name, "override"]:
                return getattr(internals, name).path
    return None


def _accepts(ours, novas):
    """Whether ours takes all of Nova's arguments: by position, or by keyword as RPC sends them."""
    names = [
        each.name
        for each in inspect.signature(novas).parameters.values()
        if each.kind is each.POSITIONAL_OR_KEYWORD
    ]
    for by_position in (len(names), 2):
        try:
            inspect.signature(ours).bind(*names[:by_position], **dict.fromkeys(names[by_position:]))
        except TypeError:
            continue
        return True
    return False


def differences(release, nova, ours):
    found = internals.differences(release, nova.function)
    declared = {
        each.path
        for each in internals.EXPECTED
        if isinstance(each, internals.Method) and release in each.releases
    }
    for path, function in ours:
        try:
            novas = nova.function(path)
        except (ImportError, AttributeError):
            continue  # It is a method of our own, or one for another release.
        if path not in declared:
            found.append(f"we override {path}, but internals.py does not declare it")
        if not _accepts(function, novas):
            found.append(f"our {function.__name__} cannot take the arguments of {path}")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("releases", nargs="*", metavar="RELEASE", help="the default is all")
    releases = parser.parse_args().releases or list(NOVA)
    if unknown := set(releases) - set(NOVA):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(NOVA)}")
    majors = {release: int(version.partition(".")[0]) for release, version in NOVA.items()}
    if sorted(majors.values()) != list(internals.RELEASES):
        sys.exit("internals.RELEASES and tests/cloud/requirements*.txt name different releases.")
    failed, ours = False, list(overrides())
    for release in releases:
        with tempfile.TemporaryDirectory() as directory:
            install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--no-deps"]
            subprocess.run([*install, "--target", directory, f"nova=={NOVA[release]}"], check=True)
            found = differences(majors[release], Source(Path(directory)), ours)
        print(f"{release}, Nova {NOVA[release]}: {len(found)} differences", *found, sep="\n  ")
        failed = failed or bool(found)
    return failed


if __name__ == "__main__":
    sys.exit(main())
