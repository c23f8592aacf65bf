"""Start a compute by the command in COMPUTE_COMMAND, once the test's hypervisor has been loaded."""

import os
import runpy
import shlex
import shutil
import sys


def main():
    program, *arguments = shlex.split(os.environ["COMPUTE_COMMAND"])
    sys.argv = [shutil.which(program), *sys.argv[1:], *arguments]
    runpy.run_path(sys.argv[0], run_name="__main__")
