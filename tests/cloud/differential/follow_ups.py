"""What is done to a server that has booted. Each returns whether Nova carried it out."""

from functools import partial

from harness import ENDED
from tools import info_cache, state

from .quick_lab import wait_for


def _rest(server):
    wait_for(lambda: state(server)[1] is None)
    return state(server)[0]


def live(scene, server):
    arguments = {"host": None, "block_migration": "auto"}
    status = scene.lab.migrate(server, "os-migrateLive", arguments)["status"]
    return _rest(server) == "active" and status == "completed"


def cold(scene, server, ending="confirmResize"):
    scene.lab.act(server, "migrate")
    if _rest(server) != "resized":
        return False
    scene.lab.act(server, ending)
    wait_for(lambda: state(server)[0] != "resized")
    wait_for(lambda: scene.lab.migrations(server)[-1]["status"] in ENDED)
    return _rest(server) == "active"


def unshelve(scene, server):
    scene.lab.act(server, "shelve")
    wait_for(lambda: state(server)[:2] == ("shelved_offloaded", None))
    scene.lab.act(server, "unshelve")
    return _rest(server) == "active"


def attach(scene, server):
    network = scene.networks[0]["id"]
    path = f"/servers/{server['id']}/os-interface"
    scene.lab.user.create("nova", path, "interfaceAttachment", net_id=network)
    scene.lab.nics[server["id"]][network] += 1
    return True


def detach(scene, server):
    lab, vif = scene.lab, info_cache(server)[0]
    lab.user("DELETE", "nova", f"/servers/{server['id']}/os-interface/{vif['id']}")
    lab.nics[server["id"]][vif["network"]["id"]] -= 1
    wait_for(lambda: any(event["result"] for event in lab.events(server, "detach_interface")))
    return True


FOLLOW_UPS = {
    "live": live,
    "cold": cold,
    "revert": partial(cold, ending="revertResize"),
    "unshelve": unshelve,
    "attach": attach,
    "detach": detach,
}
