import oslo_messaging

from orchestrator.api import Candidate, Client, Code, Nic, PortError, Request, Stage, State


def connect(conf):
    return Client.over(oslo_messaging.get_rpc_transport(conf), caller="my-service")


def is_committed(client, server):
    try:
        return client.show(server).state is State.COMMITTED
    except PortError as error:
        if error.code is not Code.SERVER_NOT_FOUND:
            raise
        return False


def build(client, server, project_id, network_id, pick_hosts, start_guest):
    if is_committed(client, server):  # This is a repeat, and the guest may be running.
        return
    request = Request(server=server, project_id=project_id, nics=(Nic(network_id=network_id),))
    prepared = client.prepare(request)
    try:
        if prepared.stage is not Stage.BIND:  # A compute would have to call compute.finish.
            raise RuntimeError(f"Ports are not bound ahead just now: {prepared.stage_reason}")
        hosts = pick_hosts(prepared.constraints)  # If this can take 30 s, call client.renew.
        bound = client.bind(server, [Candidate(host=host) for host in hosts])
        client.commit(server)
    except Exception:
        client.abandon(server)  # Unlike `release`, this leaves a committed server alone.
        raise
    start_guest(bound.host, [each.port for each in bound.ports])
