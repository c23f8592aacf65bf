"""Draw a case from a seed. A case is plain JSON, and leaves out whatever is ordinary."""

import random

SEEDS_PER_TOPOLOGY = 4  # Networks cost more to build than a boot does.
ORDERS = (["a1", "a2", "b1", "b2"], ["b1", "a1", "b2", "a2"], ["a2", "b2", "b1", "a1"])
KINDS = {"overlay": 4, "fabric": 2, "one-rack": 1, "routed": 7}
OWNERS = {"user": 30, "shared": 4, "rbac": 4, "shared-external": 2, "external": 1}
FAMILIES = {"v4": 14, "v4 slaac": 5, "v4 stateful": 4, "v4 stateless": 1, "slaac": 1, "stateful": 1}
IPV6 = ("slaac", "stateful", "stateless")
# Each word is an IPv4 subnet. `last` has one free address. `servers` and `routers` are reserved
# for those devices by a service type.
IPV4_SUBNETS = {
    "roomy": 10,
    "roomy roomy": 2,
    "full roomy": 2,
    "full": 2,
    "last": 2,
    "roomy servers": 2,
    "routers roomy": 2,
}
NICS = {"network": 10, "address": 3, "port": 3, "port-with-address": 2}
PORT_EXTRAS = {None: 6, "no-security": 1, "guarantee": 1, "dns-name": 1, "group": 1, "profile": 1}
MEANWHILE = {
    "scheduling": {
        "add-subnet": 3,
        "take-addresses": 2,
        "delete-free-ports": 2,
        "change-mtu": 1,
        "change-dns": 1,
        "limit-bandwidth": 1,
        "disable-host": 1,
        "rename-server": 1,
        "delete-server": 1,
    },
    "spawning": {
        "add-subnet": 1,
        "edit-ports": 3,
        "add-address": 2,
        "floating-ip": 3,
        "change-mtu": 1,
        "delete-server": 1,
    },
}
FOLLOW_UPS = {None: 16, "live": 2, "cold": 2, "revert": 1, "unshelve": 2, "attach": 2, "detach": 1}
FIRST_WIDE_SEED = 152  # Lower seeds draw none of the twists, so their cases never change.
TWISTS = {
    None: 3,
    "group": 4,
    "overlap": 3,
    "node": 3,
    "unfit": 4,
    "restart": 2,
    "policy": 1,
    "no-inventory": 2,
}


class Dice(random.Random):
    def pick(self, weights):
        return self.choices(list(weights), weights.values())[0]

    def chance(self, share):
        return self.random() < share


def draw(seed):
    """Each part has dice of its own, so that a new choice in one part leaves the others alone."""

    def dice(part):
        return Dice(f"{seed} {part}")

    block = seed // SEEDS_PER_TOPOLOGY
    site = Dice(f"{block} site")
    count = site.pick({1: 4, 2: 5, 3: 1})
    networks = [_network(Dice(f"{block} network {index}")) for index in range(count)]
    case = {
        "hosts": site.choice(ORDERS),
        "zones": site.chance(0.25),
        "spare_ports": dice("quota").pick({None: 24, 0: 5, -1: 1}),
        "networks": networks,
    }
    case |= _request(dice("request"), case)
    case["fault"] = _fault(dice("fault"))
    case["meanwhile"] = _meanwhile(dice("meanwhile"), case)
    case["then"] = dice("then").pick(FOLLOW_UPS)
    if seed >= FIRST_WIDE_SEED:
        case |= _twist(dice("twist"), case)
    case["outage"] = _outage(dice("outage"), case)
    return _brief(case | ({"then": None} if case["count"] > 1 else {}))


def _twist(dice, case):
    """What else the case has, or has instead."""
    overlap = {
        "count": dice.choice([2, 3]),
        "apart": dice.choice([0.5, 1.5]),
        "fault": {"kind": "slow", "call": "bind"},
        "nics": [{"network": nic["network"], "how": "network"} for nic in case["nics"]],
        "hostname": None,
        "meanwhile": None,
    }
    match dice.pick(TWISTS):
        case "group":
            policy = dice.choice(["affinity", "anti-affinity", "soft-anti-affinity"])
            return {"server_group": policy, **(overlap if dice.chance(0.7) else {})}
        case "overlap":
            return overlap
        case "node":
            return {"node": dice.choice(case["hosts"]), "zone": None}
        case "unfit" if case["count"] == 1:
            return {"unfit": dice.choice([1, 2]), "then": dice.choice(["live", "cold", "unshelve"])}
        case "restart":
            what = dice.choice(["restart-compute", "crash-compute"])
            return {"meanwhile": {"at": "scheduling", "what": what}}
        case "policy":
            return {"admin_only": dice.choice(["create_port", "create_port:fixed_ips"])}
        case "no-inventory":  # No agent reports bandwidth for tunnels.
            first, *others = case["networks"]
            tunnel = {"kind": "overlay", "subnets": [["overlay", "roomy"]], "qos": "guarantee"}
            return {"networks": [first | tunnel, *others]}
    return {}


def _brief(fields):
    return {key: value for key, value in fields.items() if value is not None and value is not False}


def _network(dice):
    kind, families = dice.pick(KINDS), dice.pick(FAMILIES).split()
    racks = dice.sample(["rack-a", "rack-b"], 2)
    places = {"routed": racks[: dice.pick({1: 1, 2: 7})], "one-rack": racks[:1]}.get(kind, [kind])

    def subnets():
        ipv4 = dice.pick(IPV4_SUBNETS) if kind == "routed" or dice.chance(0.5) else "roomy"
        return " ".join(ipv4 if family == "v4" else family for family in families)

    return _brief(
        {
            "kind": kind,
            "owner": dice.pick(OWNERS),
            "subnets": [[place, subnets()] for place in places],
            "dhcp": dice.chance(0.25),
            "no_security": dice.chance(0.1),
            "dns_domain": dice.chance(0.15),
            "qos": dice.pick({None: 12, "limit": 1, "guarantee": 0 if kind == "overlay" else 1}),
        }
    )


def _request(dice, case):
    count, networks = dice.pick({1: 27, 2: 3, 3: 1}), case["networks"]
    used = [0, *(index for index in range(1, len(networks)) if dice.chance(0.5))]
    used += [0] * dice.chance(0.1)
    rack = dice.choice(["rack-a", "rack-b"])
    if not all(_serves(networks[index], rack) for index in used):
        rack = {"rack-a": "rack-b", "rack-b": "rack-a"}[rack]
    nics = []
    for index in dice.sample(used, len(used)):
        how = dice.pick(NICS) if count == 1 else "network"
        if "address" in how and networks[index]["owner"] != "user" and dice.chance(0.8):
            how = "network"  # Neutron's policy would refuse most of these.
        nic = {
            "network": index,
            "how": how,
            "rack": rack if "address" in how else None,
            "extra": dice.pick(PORT_EXTRAS) if "port" in how else None,
            "tag": dice.chance(0.2),
        }
        nics.append(_brief(nic))
    groups = dice.pick({None: 6, "default": 1, "web": 2, "web default": 1})
    if any(networks[index].get("no_security") for index in used) and dice.chance(0.8):
        groups = None  # Nova would refuse most of these.
    return {
        "nics": nics,
        "count": count,
        "groups": groups,
        "zone": rack.replace("rack", "zone") if case["zones"] and dice.chance(0.6) else None,
        "hostname": dice.pick({None: 8, "www": 1, "www.example.org": 1}) if count == 1 else None,
    }


def _serves(network, rack):
    """A case that stock Nova cannot serve shows little, so requests avoid what cannot work."""
    return any(
        place in (rack, "overlay", "fabric") and set(kinds.split()) - {"full", *IPV6}
        for place, kinds in network["subnets"]
    )


def _fault(dice):
    kind = dice.pick({None: 9, "spawn": 6, "agent": 2, "refuse": 1, "lose-reply": 1, "slow": 1})
    if kind in ("spawn", "agent"):
        return {"kind": kind, "hosts": dice.pick({1: 6, 2: 3, 4: kind == "spawn"})}
    return kind and {"kind": kind, "call": dice.choice(["create", "bind"])}


def _meanwhile(dice, case):
    if not dice.chance(0.45):
        return None
    at = dice.pick({"scheduling": 3, "spawning": 2})
    brings_ports = any("port" in nic["how"] for nic in case["nics"])
    acts = MEANWHILE[at] | ({"edit-ports": 6} if brings_ports else {})
    what, first = dice.pick(acts), case["networks"][0]
    routable = first["owner"] == "user" and first["kind"] != "routed"
    if what == "floating-ip" and not (routable and first["subnets"][0][1].startswith("roomy")):
        what = "edit-ports"
    return {"at": at, "what": what}


def _outage(dice, case):
    if not dice.chance(0.12):
        return None
    points = ["start", "scheduling", "spawning"]
    if "call" not in (case["fault"] or {}):  # These two need the proxy's rules for themselves.
        points += ["create", "bind"]
    return {
        "at": dice.choice(points),
        "what": dice.choice(["killed", "hung", "db-down", "db-locked"]),
    }
