"""The checks of `portctl status` that ask Neutron, Placement and Nova."""

from collections.abc import Callable

from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.servers import VERSION
from orchestrator.monitoring.rollout import Rollout
from orchestrator.monitoring.status.messages import Account, Check, Member, Result, Role, Status
from orchestrator.system import RealSystem

EXTENSIONS = (
    "binding",
    "revision-if-match",
    "standard-attr-description",
    "standard-attr-revisions",
)
FOR_SEGMENTS = ("network-ip-availability",)
ROLES = {"nova-conductor": Role.CONDUCTOR, "nova-compute": Role.COMPUTE}


def log_in(cloud: Cloud) -> Account:
    try:
        return Account(roles=cloud.log_in())
    except PortError as error:
        return Account(error=error.fault)


def run(cloud: Cloud | None) -> Status:
    """Make the checks side by side. Give None if there is no working account."""
    if cloud is None:
        names, reason = ("neutron", "placement", "nova"), "There is no working account for it."
        return Status(checks=tuple(Check(name, Result.SKIP, reason) for name in names))
    in_nova: list[Member] = []

    def nova() -> Check:
        if not cloud.nova().present():
            return Check("nova", Result.SKIP, "The catalog has no compute service.")
        in_nova.extend(nova_services(cloud))
        return Check("nova", Result.OK, f"It offers {VERSION['OpenStack-API-Version']}.")

    wanted = {
        "neutron": lambda: neutron(cloud),
        "placement": lambda: placement(cloud),
        "nova": nova,
    }
    checks = RealSystem().map(lambda name: attempt(name, name, wanted[name]), list(wanted))
    has_nova = checks[-1].result is not Result.SKIP
    return Status(checks=tuple(checks), has_nova=has_nova, in_nova=tuple(in_nova))


def nova_services(cloud: Cloud) -> list[Member]:
    """A cell that is down leaves out its conductors, and its computes count as down."""
    reply = cloud.nova().transport.call("GET", "/os-services", headers=VERSION)
    return [
        Member(role=role, name=each["host"], up=each.get("state") == "up")
        for each in reply["services"]
        if (role := ROLES.get(each["binary"]))
    ]


def attempt(name: str, section: str, check: Callable[[], Check]) -> Check:
    """Turn a service's error into the check's result."""
    try:
        return check()
    except PortError as error:
        detail = f"{error.message} {error.detail}".rstrip()
        if error.retryable:
            remedy = f"Check that service, and the options of [{section}]."
            return Check(name, Result.NO_ANSWER, detail, remedy)
        remedies = {
            Code.UNSUPPORTED: "Upgrade that service.",
            Code.CREDENTIALS_REFUSED: f"Check the roles and the password of [{section}].",
        }
        remedy = remedies.get(error.code, f"Check the options of [{section}].")
        return Check(name, Result.FAIL, detail, remedy)


def neutron(cloud: Cloud) -> Check:
    present = {each["alias"] for each in cloud.network().transport.list("/extensions")}
    needed = EXTENSIONS + (FOR_SEGMENTS if "segment" in present else ())
    if missing := [each for each in needed if each not in present]:
        return Check(
            "neutron",
            Result.FAIL,
            f"It lacks these API extensions: {', '.join(missing)}.",
            "Use the ML2 core plugin, with Neutron's default service plugins.",
        )
    return Check("neutron", Result.OK, "It has the API extensions that we need.")


def placement(cloud: Cloud) -> Check:
    transport = cloud.placement().transport
    transport.call("GET", "/resource_classes/VCPU")  # Any call is refused if it is too old.
    return Check("placement", Result.OK, f"It offers {transport.microversion}.")


def chosen(cloud: Cloud, rollout: Rollout) -> Check:
    """A name, or a mistyped id, would silently choose nothing."""
    found = cloud.network().revisions(rollout.networks)
    unknown = [f"network {each}" for each in rollout.networks if each not in found]
    unknown += [
        f"project {each}" for each in rollout.projects if not cloud.identity().project_exists(each)
    ]
    if unknown:
        detail = (
            f"[port_orchestrator] in nova.conf names what does not exist: {', '.join(unknown)}."
        )
        return Check("rollout", Result.WARN, detail, "Give ids, and send the conductors SIGHUP.")
    return Check("rollout", Result.OK, "Every chosen project and network exists.")
