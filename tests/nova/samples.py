"""Small requests and hand-offs."""

from flows.model import Candidate, HandedPort, HandOff, Nic, Request, Stage, State
from flows.model.errors import PortError
from flows.model.resources import Port

SRIOV_PORT = "33333333-3333-4333-8333-333333333333"
PCI_REQUEST = "44444444-4444-4444-8444-444444444444"


def request(server="s1", **nic):
    return Request(server=server, project_id="p", nics=(Nic(network_id="n", **nic),))


def port(id="port-1", owned=True, tag=None, **fields):
    fields = {"network_id": "n", "project_id": "p", "mac_address": "fa:16:3e:00:00:01", **fields}
    return HandedPort(port=Port(id=id, **fields), owned=owned, tag=tag)


def hand_off(server="s1", stage=Stage.BIND, host=None, **fields):
    return HandOff(
        request=request(server),
        state=State.PREPARED,
        stage=stage,
        placed=Candidate(host=host) if host else None,
        **{"ports": (port(),), **fields},
    )


def error(code):
    return PortError(code, "It failed.")
