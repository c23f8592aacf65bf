"""What the ledger alone says about the end of a boot."""

from flows.model.errors import Code
from orchestrator.tools.planning import boots
from tests.doubles import World
from tests.lifecycle.rig import Rig, refused


def ending(rig, server):
    step = boots.in_ledger(rig.client.list_operations(server))
    return step and step.result


def test_a_boot_whose_hold_lapsed_ends_so_until_the_server_is_booted_again():
    rig = Rig(World(), seed=0)
    network = rig.routed()
    rig.client.prepare(rig.request(network, server="web"))
    assert ending(rig, "web") is None
    rig.wait(31)
    assert ending(rig, "web") == "HOLD_EXPIRED"
    rig.wait(1)
    rig.boot(network, server="web")
    assert ending(rig, "web") is None


def test_a_server_that_ran_has_no_failed_boot():
    rig = Rig(World(), seed=0)
    rig.boot(rig.routed(), server="web")
    with refused(Code.SERVER_CONFLICT):
        rig.boot(rig.routed(), server="web")
    rig.wait(1)
    rig.client.release("web")
    assert ending(rig, "web") is None
