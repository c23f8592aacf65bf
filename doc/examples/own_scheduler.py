import oslo_messaging

from orchestrator.api import Candidate, Client, Nic, PortError, Request, Stage


def connect(conf):
    return Client.over(oslo_messaging.get_rpc_transport(conf), caller="my-service")


def build(client, server, project_id, network_id, pick_hosts, start_guest):
    request = Request(server=server, project_id=project_id, nics=(Nic(network_id=network_id),))
    prepared = client.prepare(request)
    if prepared.stage is not Stage.BIND:  # A compute would have to call compute.finish.
        client.release(server)
        raise RuntimeError(f"Ports are not bound ahead just now: {prepared.stage_reason}")
    try:
        hosts = pick_hosts(prepared.constraints)  # If this can take 30 s, call client.renew.
        bound = client.bind(server, [Candidate(host=host) for host in hosts])
        client.commit(server)
    except PortError:
        client.release(server)
        raise
    start_guest(bound.host, [each.port for each in bound.ports])
