"""Find the tracebacks that pass through the product's code in the cloud's logs."""

import re
from dataclasses import dataclass, field

# oslo.log puts this before each line of a traceback. A thread that dies writes nothing before it.
PREFIX = re.compile(r"^[\d-]{10} [\d:.]+ \d+ [A-Z]+ \S+ (\[instance: [\w-]+\] )?")
HEADER = "Traceback (most recent call last):"
JOINTS = ("During handling of the above exception", "The above exception was the direct cause")
# The sandbox's frames are the cloud's own, and are under every compute, a stock one too.
OUR_FRAME = re.compile(r' +File ".*/(orchestrator/(?!sandbox/)|flows/).*\.py", line ')

# The hypervisor and the proxy put "injected" in their faults. Nova logs each refusal to schedule
# through our frames, and a scenario that did not want one fails on the state of its server.
ALWAYS_EXPECTED = (
    r"^[\w.]+: .*\binjected\b",
    r"^nova\.exception(_Remote)?\.(NoValidHost|MaxRetriesExceeded)(_Remote)?:",
)


@dataclass
class Traceback:
    """With the exceptions that led to it. `error` is the first line of the last exception."""

    lines: list[str] = field(default_factory=list)
    error: str = ""


def parse(text):
    found, in_frames, joined = [], False, False
    for line in text.splitlines():
        line = PREFIX.sub("", line)
        if line.endswith(HEADER):
            if not (joined and found):
                found.append(Traceback())
            found[-1].lines.append(HEADER)
            in_frames = True
        elif in_frames:
            found[-1].lines.append(line)
            if not line.startswith(" "):
                found[-1].error, in_frames = line, False
        if line.strip():
            joined = line.startswith(JOINTS)
    return found


class Watch:
    """Reads what is logged in a directory from now on, also by services that start later."""

    def __init__(self, directory):
        self._directory, self._expected = directory, list(ALWAYS_EXPECTED)
        self._starts = {path: path.stat().st_size for path in directory.glob("*.log")}

    def expect(self, pattern):
        """Allow the tracebacks whose last exception, as `Class: message`, matches this."""
        self._expected.append(pattern)

    def unexpected(self):
        for path in sorted(self._directory.glob("*.log")):
            with open(path, errors="replace") as log:
                log.seek(self._starts.get(path, 0))
                found = parse(log.read())
            for each in found:
                ours = any(map(OUR_FRAME.match, each.lines))
                if ours and not any(re.search(pattern, each.error) for pattern in self._expected):
                    yield "\n".join([f"In {path.name}:", *each.lines])
