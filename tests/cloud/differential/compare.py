"""Say where our result for a case is worse than stock Nova's, or differs from it without cause."""

import json
import re

from . import normal

NOT_COMPARED = r"^(fault|attempts|miswired)"
FOLLOWS_THE_RACK = (
    r"^zone|device_owner|fixed_ips|dns_assignment|/subnets|network_data/(networks|services)"
)
GUARANTEE = r"^allocations/HOST:|profile/allocation"
DNS_SERVERS = r"subnets/\d+/dns|network_data/.*services"
CACHED_ROUTES = r"^info_cache/.*/routes"
CACHED_TARGET = r"^info_cache/.*/migrating_to$"
USERS_PROFILE = r"profile/colour$"
MTU = r"/mtu$"
ACTS_ON_PORTS = ("edit-ports", "add-address", "floating-ip", "add-subnet")  # A new port may use it.


def differences(stock, ours):
    """A list of sentences, which is empty if all is well."""
    for side, result in (("stock", stock), ("our side", ours)):
        if "broken" in result:
            return [f"The case could not be played on {side}:\n{result['broken']}"]
    found = [f"closing check: {each}" for each in new_problems(stock["problems"], ours["problems"])]
    found += ours["tracebacks"]
    if stock["request"] != ours["request"]:
        found.append(_line("the request's refusal", stock["request"], ours["request"]))
    if stock["forbidden"] and not served(stock) and served(ours):
        found.append("Neutron's policy or Nova's refused the request on stock, but we served it")
    found += _stage("booted", stock, ours) + _group(stock, ours) + _unfit_target(ours)
    if "followed" in stock and "followed" in ours and _hosts(stock) == _hosts(ours):
        if stock["then"] is True and served(stock, "followed") and ours["then"] is not True:
            found.append(_line(stock["case"]["then"], "done", ours["then"] or "failed"))
        else:
            found += _stage("followed", stock, ours)
    if served(stock) and _same_story(stock, ours) and not stock["problems"]:
        found += _free_ports(stock, ours)
    return found


def served(result, stage="booted"):
    """The servers that run with working ports."""
    return [each for each in result[stage] if each["status"] == "ACTIVE" and not each["miswired"]]


def _group(stock, ours):
    """A group's members must be as far apart as stock Nova put them, or as close together."""
    policy = stock["case"].get("server_group")
    spread = [len({each["host"] for each in served(side)}) for side in (stock, ours)]
    worse = spread[1] > max(spread[0], 1) if policy == "affinity" else spread[1] < spread[0]
    return [_line(f"hosts of the {policy} group", *spread)] if policy and worse else []


def _unfit_target(ours):
    """Stock Nova may move a server to a host that cannot bind. That is no excuse for us."""
    if "unfit" not in ours["case"] or not served(ours):
        return []
    return [f"followed: {why}" for each in ours["followed"] for why in each.get("miswired", ())]


def new_problems(stock, ours):
    def kind(problem):
        return re.sub(f"{normal.UUID}|{normal.ADDRESS}", "", problem)

    return [each for each in ours if kind(each) not in map(kind, stock)]


def _stage(stage, stock, ours):
    wanted, got = served(stock, stage), served(ours, stage)
    if len(got) < len(wanted):
        ends = [(each["status"], each["fault"] or each.get("miswired")) for each in ours[stage]]
        return [_line(f"{stage}: servers served", len(wanted), ends)]
    if not _same_story(stock, ours) or (stage == "followed" and stock["then"] != ours["then"]):
        return []
    also = _after_a_failed_build(stock, ours) + [MTU] * _read_mtu_as_it_changed(stock, wanted)
    found, candidates = [], [normal.server(each, ours) for each in got]
    for server in (normal.server(each, stock) for each in wanted):
        lines, match = min(
            ((_server(stock["case"], server, each, also), each) for each in candidates),
            key=lambda pair: len(pair[0]),
        )
        candidates.remove(match)
        found += [f"{stage}: {line}" for line in lines]
    return found


def _same_story(stock, ours):
    """False if what was done meanwhile met other ports, or met ports that stock then replaced."""
    acted_on_ports = stock["case"].get("meanwhile", {}).get("what") in ACTS_ON_PORTS
    replaced = any(len(each["attempts"]) > 1 for each in served(stock))
    brought = all("port" in nic["how"] for nic in stock["case"]["nics"])
    lost = acted_on_ports and replaced and not brought
    return stock.get("meanwhile") == ours.get("meanwhile") and not lost


def _read_mtu_as_it_changed(stock, servers):
    """If stock Nova gives one network two MTUs, it has no right answer to compare with."""
    if stock["case"].get("meanwhile", {}).get("what") != "change-mtu":
        return False
    networks = [vif["network"] for server in servers for vif in server["info_cache"]]
    mtus = {(each["id"], each["meta"]["mtu"]) for each in networks}
    return len(mtus) > len(dict(mtus))


def _after_a_failed_build(stock, ours):
    """The paths that differ only because stock Nova had to repeat a build."""
    if _most_builds(stock) < 2:
        return []
    changed = stock["case"].get("meanwhile", {}) == {"at": "spawning", "what": "change-mtu"}
    lost = not any("colour" in port["binding:profile"] for port in stock["free_ports"])
    return [MTU] * (changed and _most_builds(ours) == 1) + [USERS_PROFILE] * lost


def _wrong_on_stock(server):
    """Now and then stock Nova tells a guest no MTU, or caches the target of a move that is over."""
    told = (server.get("guest") or {}).get("network_data")
    links = enumerate(told["links"] if told else [])
    paths = [f"network_data/links/{n}/mtu$" for n, link in links if not link["mtu"]]
    return paths + [CACHED_TARGET] * ("migrating_to" in json.dumps(server.get("info_cache")))


def _most_builds(result):
    return max((len(each["attempts"]) for each in served(result)), default=0)


def _server(case, stock, ours, also_ignored):
    ignored = [NOT_COMPARED, *_listed(case), *also_ignored, *_wrong_on_stock(stock)]
    if _host_is_free(case) and stock["host"][0] != ours["host"][0]:
        ignored.append(FOLLOWS_THE_RACK)
    found = _lines(_without_host(stock), _without_host(ours), ignored)
    if stock["host"] != ours["host"] and not _host_is_free(case):
        return [_line("host", stock["host"], ours["host"])]
    return found


def _free_ports(stock, ours):
    ignored = _listed(stock["case"]) + _after_a_failed_build(stock, ours)
    if any(_hosts(stock, stage) != _hosts(ours, stage) for stage in ("booted", "followed")):
        ignored.append(FOLLOWS_THE_RACK)
    lines = _lines(normal.free_ports(stock), normal.free_ports(ours), ignored)
    return [f"after the delete: {line}" for line in lines]


def _listed(case):
    """The paths at which doc/source/nova.rst allows a difference in this case."""
    listed = []
    if _has_guarantee(case):  # The scheduler gets the requests of a network's QoS policy.
        listed.append(GUARANTEE)
    if case.get("meanwhile", {}).get("what") == "change-dns":  # The first info cache may be old.
        listed.append(DNS_SERVERS)
    if case.get("meanwhile", {}).get("what") == "add-subnet":  # So may its routes to other racks.
        listed.append(CACHED_ROUTES)
    return listed


def _has_guarantee(case):
    return any(network.get("qos") == "guarantee" for network in case["networks"])


def _host_is_free(case):
    """Otherwise both sides must take the first host, in the case's order, that can serve."""
    return (
        case["count"] > 1
        or case.get("fault", {}).get("kind") in ("refuse", "lose-reply")  # Stock gives a host up.
        or case.get("meanwhile", {}).get("what") in ("add-subnet", "take-addresses")
        or _has_guarantee(case)
        or any(  # Stock Nova asks for a port's bandwidth on the network's first segment only.
            nic.get("extra") == "guarantee" and case["networks"][nic["network"]]["kind"] == "routed"
            for nic in case["nics"]
        )
    )


def _hosts(result, stage="booted"):
    return [server.get("host") for server in result.get(stage, [])]


def _without_host(server):
    return json.loads(re.sub(rf'"{server["host"]}\b', '"HOST', json.dumps(server)))


def _lines(stock, ours, ignored):
    return [
        _line(path, *values)
        for path, values in unequal(stock, ours).items()
        if not any(re.search(pattern, path) for pattern in ignored)
    ]


def _line(what, stock, ours):
    return f"{what}: stock has {json.dumps(stock)}, we have {json.dumps(ours)}"


def unequal(one, other, path=""):
    """{path: (one's value, other's value)} for each place where two JSON values differ."""
    if isinstance(one, dict) and isinstance(other, dict):
        pairs = [(key, one.get(key), other.get(key)) for key in sorted(one.keys() | other.keys())]
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        pairs = zip(range(len(one)), one, other, strict=True)
    else:
        return {} if one == other else {path[1:]: (one, other)}
    return {
        name: values
        for key, first, second in pairs
        for name, values in unequal(first, second, f"{path}/{key}").items()
    }
