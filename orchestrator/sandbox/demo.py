"""Send the same requests to stock Nova and to the drop-ins, and show both results side by side.

`server` is from Nova's API, and `builds tried` are the hosts that have an event in its `create`
action. `ports made` are the creates that Neutron answered with 201, as a proxy saw them. `ports
left` are the new ports that Neutron still lists after the delete. So that each request starts from
the same conditions, the scheduler prefers a1, a2, b1 and b2 in that order, and ignores earlier
failed builds.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from orchestrator.sandbox.cloud import Sandbox
from orchestrator.sandbox.errors import SandboxError
from orchestrator.sandbox.stories import Outcome, Stories

STOCK, OURS = "stock Nova", "port-orchestrator"


@dataclass(frozen=True)
class Story:
    title: str
    setting: str
    tell: Callable[[Stories], Outcome]
    promised: Outcome
    """The demo fails if the drop-ins do anything else. Stock Nova's outcome is only shown."""


STORIES = (
    Story(
        "A full rack",
        "rack-a has no free address",
        Stories.full_rack,
        Outcome("ACTIVE", "b1", ("b1",), 1, 0),
    ),
    Story(
        "A failed build",
        "the hypervisors of a1 and a2 fail, so the server crosses racks",
        Stories.failed_build,
        Outcome("ACTIVE", "b1", ("a1", "a2", "b1"), 1, 0),
    ),
    Story(
        "A lost reply",
        "Neutron creates the port, but its answer never arrives",
        Stories.lost_reply,
        Outcome("ACTIVE", "a1", ("a1",), 1, 0),
    ),
    Story(
        "A move",
        "a live migration from a1 to a2, where an earlier attempt left a binding",
        Stories.move,
        Outcome("ACTIVE", "a2", ("a1",), 1, 0),
    ),
)


def run(say: Callable[[str], None], portctl: str) -> None:
    """`portctl` is how the user starts that command."""
    began = time.monotonic()

    def progress(text: str) -> None:
        say(f"[{time.monotonic() - began:3.0f} s] {text}")

    def tell_all(side: str) -> Iterator[tuple[Story, Outcome]]:
        for story in STORIES:
            progress(f"{story.title}, on {side}.")
            yield story, story.tell(stories)

    progress("Starting real Keystone, Glance, Placement, Neutron and Nova on loopback.")
    with Sandbox(proxy=True) as cloud:
        progress("Creating routed networks. Hosts a1 and a2 are in rack-a, b1 and b2 in rack-b.")
        stories = Stories(cloud)
        stock = dict(tell_all(STOCK))
        progress("Replacing Nova's conductor and computes with the drop-ins.")
        cloud.use_drop_ins()
        ours = dict(tell_all(OURS))
    progress("The cloud is stopped, and its files are gone.")
    for line in side_by_side(stock, ours):
        say(line)
    check(ours)
    say("")
    say(f"Next, start a cloud of your own to try things on: {portctl} sandbox up")


def _facts(outcome: Outcome) -> dict[str, str]:
    return {
        "server": f"{outcome.status} on {outcome.host or 'no host'}",
        "builds tried": f"{len(outcome.builds)} ({', '.join(outcome.builds)})",
        "ports made": str(outcome.ports_made),
        "ports left": str(outcome.ports_left),
    }


def side_by_side(stock: Mapping[Story, Outcome], ours: Mapping[Story, Outcome]) -> Iterator[str]:
    row = "    {:<16}{:<20}{}".format
    yield ""
    yield "The scheduler prefers rack-a. The ports left are counted after the server is deleted."
    for story in STORIES:
        yield ""
        yield f"{story.title}: {story.setting}."
        yield row("", STOCK, OURS)
        theirs = _facts(stock[story])
        for name, value in _facts(ours[story]).items():
            yield row(name, theirs[name], value)


def check(ours: Mapping[Story, Outcome]) -> None:
    for story, outcome in ours.items():
        promised = _facts(story.promised)
        for name, value in _facts(outcome).items():
            if value != promised[name]:
                raise SandboxError(
                    f"The demo failed in '{story.title}': with {OURS}, '{name}' is {value}, and "
                    f"should be {promised[name]}."
                )
