"""The checks of `portctl status` that ask Neutron, Placement and Nova."""

from collections.abc import Callable, Collection, Sequence

from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.servers import VERSION
from orchestrator.clients.survey import NovaService, Survey
from orchestrator.conductor.fleet.messages import Check, Result
from orchestrator.monitoring.rollout import Rollout

EXTENSIONS = (
    "binding",
    "revision-if-match",
    "standard-attr-description",
    "standard-attr-revisions",
)
FOR_SEGMENTS = ("network-ip-availability",)
NEWEST_MACS = 5


def attempt(name: str, section: str, check: Callable[[], Check]) -> Check:
    """Turn a service's error into the check's result."""
    try:
        return check()
    except PortError as error:
        detail = f"{error.message} {error.detail}".rstrip()
        if error.retryable:
            remedy = f"Check that service, and the worker's [{section}] options."
            return Check(name, Result.NO_ANSWER, detail, remedy)
        remedies = {
            Code.UNSUPPORTED: "Upgrade that service.",
            Code.CREDENTIALS_REFUSED: f"Check the roles and the password of [{section}].",
        }
        remedy = remedies.get(error.code, f"Check the worker's [{section}] options.")
        return Check(name, Result.FAIL, detail, remedy)


def neutron(survey: Survey) -> Check:
    present = survey.extensions()
    needed = EXTENSIONS + (FOR_SEGMENTS if "segment" in present else ())
    if missing := [each for each in needed if each not in present]:
        return Check(
            "neutron",
            Result.FAIL,
            f"It lacks these API extensions: {', '.join(missing)}.",
            "Use the ML2 core plugin, with Neutron's default service plugins.",
        )
    return Check("neutron", Result.OK, "It has the API extensions that we need.")


def placement(survey: Survey) -> Check:
    return Check("placement", Result.OK, f"It offers {survey.placement_microversion()}.")


def nova(survey: Survey, into: list[NovaService]) -> Check:
    into += survey.nova_services()
    return Check("nova", Result.OK, f"It offers {VERSION['OpenStack-API-Version']}.")


def base_mac(
    survey: Survey, ours: str, made_by_us: Callable[[list[str]], Collection[str]]
) -> Check:
    """Neutron does not tell its base_mac, so compare ours with the MACs that it has given."""
    macs = [mac for _, mac in survey.macs(of_neutron=True)]
    if not macs:
        ports = survey.macs(of_neutron=False)
        skipped = made_by_us([port for port, _ in ports])
        macs = _likely_generated([mac for port, mac in ports if port not in skipped])
    if not macs:
        return Check("base_mac", Result.SKIP, "Neutron has too few ports of its own to compare.")
    prefix = mac_prefix(ours)
    if any(mac.lower().startswith(prefix) for mac in macs[:NEWEST_MACS]):
        return Check("base_mac", Result.OK, f"Neutron's MAC addresses also start with {prefix}.")
    return Check(
        "base_mac",
        Result.WARN,
        f"Our ports get MAC addresses that start with {prefix}, but Neutron has given {macs[0]}.",
        "Set [conductor] base_mac to the value in neutron.conf, and restart the workers.",
    )


def mac_prefix(base: str) -> str:
    octets = base.lower().split(":")[:4]
    return ":".join(octets[:3] if octets[3:] == ["00"] else octets)


def _likely_generated(macs: Sequence[str]) -> list[str]:
    """A user can choose the MAC of such a port, so a start that only one has proves nothing."""
    return [mac for mac in macs if sum(other[:8] == mac[:8] for other in macs) > 1]


def chosen(cloud: Cloud, rollout: Rollout) -> Check:
    """A name, or a mistyped id, would silently choose nothing."""
    found = cloud.network().revisions(rollout.networks)
    unknown = [f"network {each}" for each in rollout.networks if each not in found]
    unknown += [
        f"project {each}" for each in rollout.projects if not cloud.identity().project_exists(each)
    ]
    if unknown:
        detail = f"[rollout] names what does not exist: {', '.join(unknown)}."
        return Check("rollout", Result.WARN, detail, "Give ids, and send the workers SIGHUP.")
    return Check("rollout", Result.OK, "Every chosen project and network exists.")
