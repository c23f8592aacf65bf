"""Time boots and other work, without loading the cloud's APIs."""

import json
import threading
import time
from contextlib import closing, suppress

from harness import cloud, eventually


def note(**figures):
    """Shown when the scenario fails, or with -s."""
    print(json.dumps(figures))


class Clock:
    """Seconds from each request to its server's being at rest."""

    def __init__(self, lab):
        self.lab, self.began, self.ended, self.over = lab, {}, {}, False
        lab.undo.callback(setattr, self, "over", True)
        threading.Thread(target=self._watch, daemon=True).start()

    def request(self, *nics, **fields):
        began = time.monotonic()
        made = self.lab.request(*nics, **fields)
        for each in made if isinstance(made, list) else [made]:
            self.began[each["id"]] = began
        return made

    def _watch(self):
        with closing(cloud.connect("nova_cell1")) as connection, connection.cursor() as cursor:
            while not self.over:
                if waiting := [each for each in list(self.began) if each not in self.ended]:
                    for cell in ("nova_cell1", "nova_cell0"):
                        cursor.execute(
                            f"select uuid, vm_state from {cell}.instances where uuid in %s and "
                            "vm_state != 'building' and task_state is null",
                            (waiting,),
                        )
                        for server, vm_state in cursor.fetchall():
                            self.ended[server] = (
                                round(time.monotonic() - self.began[server], 1),
                                vm_state,
                            )
                time.sleep(0.3)

    def wait(self, servers, seconds=200):
        with suppress(AssertionError):
            eventually(lambda: all(each["id"] in self.ended for each in servers), seconds)
        return [self.ended.get(each["id"], (None, "building")) for each in servers]


def summary(results):
    times = sorted(seconds for seconds, _ in results if seconds is not None) or [None]
    states = [vm_state for _, vm_state in results]
    return {
        "first": times[0],
        "median": times[len(times) // 2],
        "last": times[-1],
        **{each: states.count(each) for each in set(states)},
    }


def timed(action, done, seconds=150):
    began = time.monotonic()
    try:
        action()
        eventually(done, seconds, every=0.2)
    except Exception as error:
        return f"{type(error).__name__} after {time.monotonic() - began:.1f}: {str(error)[:150]}"
    return round(time.monotonic() - began, 1)
