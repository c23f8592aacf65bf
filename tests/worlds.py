"""The fixtures `doubles`, `real` and `world`, which runs a test on each. All are a `Builder`."""

import ipaddress
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pytest
from keystoneauth1.identity import v3
from keystoneauth1.session import Session
from oslo_config import cfg

from flows.model.resources import Allocation, Binding, FixedIp, Net, Port, PortChange
from flows.runtime import gateways
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.neutron import parse
from orchestrator.sandbox import seed
from tests.doubles import Builder, Sub, World
from tests.doubles.builder import sub

if TYPE_CHECKING:
    from orchestrator.sandbox.cloud import Sandbox

Json = dict[str, Any]


@pytest.fixture
def doubles() -> World:
    return World()


@pytest.fixture
def real(sandbox: "Sandbox") -> Iterator["SandboxWorld"]:
    made = SandboxWorld(sandbox)
    yield made
    made.close()


@pytest.fixture(params=["doubles", pytest.param("real", marks=pytest.mark.sandbox)])
def world(request: pytest.FixtureRequest) -> Builder:
    return request.getfixturevalue(request.param)


def cloud_of(sandbox: "Sandbox", cache_seconds: float = 10) -> Cloud:
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[str(sandbox.config_file)], default_config_dirs=[])
    return Cloud.from_conf(conf, cache_seconds=cache_seconds)


class SandboxWorld(Builder):
    """`close` undoes what another test could see: sharing, claims, defaults and dead agents."""

    def __init__(self, sandbox: "Sandbox") -> None:
        super().__init__()
        self.sandbox, self.cloud = sandbox, cloud_of(sandbox)
        self._neutron = sandbox.neutron
        self._projects: list[str] = []
        self._public: list[str] = []
        self._dead: set[str] = set()
        self._undo: list[tuple[str, Json]] = []
        self._routed: set[str] = set()
        self._external: str | None = None

    def network(
        self, request_id: str | None = None, user_token: str | None = None
    ) -> gateways.Network:
        return self.tapped("network", self.cloud.network(request_id, user_token), request_id)

    def placement(self, request_id: str | None = None) -> gateways.Placement:
        return self.tapped("placement", self.cloud.placement(request_id), request_id)

    def identity(self, request_id: str | None = None) -> Any:
        return self.tapped("identity", self.cloud.identity(request_id), request_id)

    def nova(self, request_id: str | None = None) -> Any:
        return self.tapped("nova", self.cloud.nova(request_id), request_id)

    def _create(self, path: str, kind: str, **fields: Any) -> Json:
        return self._neutron.post(path, json={kind: fields}).json()[kind]

    def add_project(self) -> str:
        self._projects.append(seed.project(self.sandbox, secrets.token_hex(8)))
        return self._projects[-1]

    def add_token(self, project: str, *, admin: bool = False) -> str:
        keystone, password = self.sandbox.keystone, secrets.token_hex(8)
        body = {"user": {"name": secrets.token_hex(8), "password": password}}
        user = keystone.post("/users", json=body).json()["user"]["id"]
        [role] = keystone.get(f"/roles?name={'admin' if admin else 'member'}").json()["roles"]
        keystone.put(f"/projects/{project}/users/{user}/roles/{role['id']}")
        auth = v3.Password(
            keystone.endpoint_override, user_id=user, password=password, project_id=project
        )
        return auth.get_token(Session(session=self.sandbox.session.session))

    def add_network(
        self, project: str, *subnets: str | Sub, physnet: str | None = None, **fields: Any
    ) -> Net:
        if physnet:
            fields |= {"provider:network_type": "vlan", "provider:physical_network": physnet}
        made = self._create("/networks", "network", **_network_fields(project, fields))["id"]
        for each in subnets:
            self._create(
                "/subnets",
                "subnet",
                network_id=made,
                project_id=project,
                **_subnet_fields(sub(each)),
            )
        return self._made(made, subnets)

    def add_routed_network(
        self, project: str, racks: Mapping[str, Sequence[str | Sub]], **fields: Any
    ) -> Net:
        fields = _network_fields(project, fields)
        made = seed.routed_network(
            self.sandbox,
            fields.pop("name", ""),
            {rack: [_subnet_fields(sub(each)) for each in specs] for rack, specs in racks.items()},
            **fields,
        )
        net = self._made(made.id, [each for specs in racks.values() for each in specs])
        order = list(racks)
        segments = sorted(net.segments, key=lambda each: order.index(each.physical_network))
        return Net(**vars(net) | {"segments": tuple(segments)})

    def _made(self, network_id: str, specs: Sequence[str | Sub]) -> Net:
        """With its subnets in the order given, as on the doubles."""
        net = self.cloud.network().networks([network_id], fresh=True)[network_id]
        if self.cloud.network().shared_with("network", "*", [net.id]):
            self._public.append(net.id)
        order = [sub(each).cidr for each in specs]
        subnets = sorted(net.subnets, key=lambda each: order.index(each.cidr))
        return Net(**vars(net) | {"subnets": tuple(subnets)})

    def add_policy(self, kbps: int, kpps: int | None = None) -> str:
        return seed.min_bandwidth_policy(self.sandbox, kbps, kpps)

    def add_security_group(self, project: str, name: str) -> str:
        return self._create("/security-groups", "security_group", project_id=project, name=name)[
            "id"
        ]

    def share(self, kind: str, object_id: str, project: str) -> None:
        self._create(
            "/rbac-policies",
            "rbac_policy",
            object_type=kind,
            object_id=object_id,
            action="access_as_shared",
            target_tenant=project,
        )
        if project == "*":
            self._public.append(object_id)
        if kind == "network":
            self.cloud.network().networks([object_id], fresh=True)

    def set_quota(self, project: str, ports: int) -> None:
        self._neutron.put(f"/quotas/{project}", json={"quota": {"port": ports, "force": True}})

    def _external_network(self) -> str:
        if self._external is None:
            self._external = self.add_network(
                self.sandbox.session.get_project_id(), "100.64.0.0/24", external=True
            ).id
        return self._external

    def enable_auto_allocation(self) -> None:
        external = f"/networks/{self._external_network()}"
        self._neutron.put(external, json={"network": {"is_default": True}})
        pool = self._create(
            "/subnetpools",
            "subnetpool",
            name="default",
            shared=True,
            is_default=True,
            prefixes=["192.168.0.0/16"],
            default_prefixlen=24,
        )
        self._undo += [
            (external, {"network": {"is_default": False}}),
            (f"/subnetpools/{pool['id']}", {"subnetpool": {"is_default": False}}),
        ]

    def add_port(
        self,
        project: str,
        network: Net,
        *,
        fixed_ips: Sequence[FixedIp] | None = None,
        vnic_type: str = "normal",
        qos_policy_id: str | None = None,
        **fields: Any,
    ) -> Port:
        body: Json = {"binding:vnic_type": vnic_type, "qos_policy_id": qos_policy_id}
        if "mac_address" in fields:
            body["mac_address"] = fields.pop("mac_address")
        if fixed_ips is not None:
            body["fixed_ips"] = [
                {key: value for key, value in vars(each).items() if value} for each in fixed_ips
            ]
        made = self._create("/ports", "port", project_id=project, network_id=network.id, **body)
        return self.edit_port(made["id"], **fields) if fields else self._port(made["id"])

    def edit_port(self, port_id: str, **fields: Any) -> Port:
        name = {"name": fields.pop("name")} if "name" in fields else {}
        body = parse.change_body(PortChange(**fields), self._port(port_id))["port"]
        self._neutron.put(f"/ports/{port_id}", json={"port": body | name})
        return self._port(port_id)

    def remove_port(self, port_id: str) -> None:
        self._neutron.delete(f"/ports/{port_id}")

    def add_floating_ip(self, port: Port) -> str:
        fixed = next(each for each in self._port(port.id).fixed_ips if ":" not in each.ip_address)
        external = self._external_network()
        if fixed.subnet_id not in self._routed:
            # The router is the operator's, and so are its ports.
            router = self._create(
                "/routers", "router", external_gateway_info={"network_id": external}
            )
            self._neutron.put(
                f"/routers/{router['id']}/add_router_interface", json={"subnet_id": fixed.subnet_id}
            )
            self._routed.add(fixed.subnet_id)
        return self._create(
            "/floatingips",
            "floatingip",
            project_id=port.project_id,
            floating_network_id=external,
            port_id=port.id,
            fixed_ip_address=fixed.ip_address,
        )["floating_ip_address"]

    def add_trunk(self, parent: Port, *subports: Port) -> str:
        tagged = [
            {"port_id": each.id, "segmentation_type": "vlan", "segmentation_id": tag}
            for tag, each in enumerate(subports, 1)
        ]
        fields = {"project_id": parent.project_id, "port_id": parent.id, "sub_ports": tagged}
        return self._create("/trunks", "trunk", **fields)["id"]

    def remove_trunk(self, trunk_id: str) -> None:
        self._neutron.delete(f"/trunks/{trunk_id}")

    def kill_agent(self, host: str) -> None:
        self._dead.add(host)
        self.sandbox.silence(host)

    def revive_agent(self, host: str) -> None:
        self.sandbox.revive(host)

    def _port(self, port_id: str) -> Port:
        return parse.port(self._neutron.get(f"/ports/{port_id}").json()["port"])

    def port(self, port_id: str) -> Port | None:
        return self.cloud.network().ports([port_id]).get(port_id)

    def ports(self, project: str) -> list[Port]:
        return [
            port
            for port in self.cloud.network().find_ports({"project_id": project})
            if not port.device_owner.startswith("network:")
        ]

    def groups_of(self, port_id: str) -> set[str]:
        return set(self._neutron.get(f"/ports/{port_id}").json()["port"]["security_groups"])

    def bindings(self, port_id: str) -> list[Binding]:
        return sorted(self.cloud.network().bindings(port_id), key=lambda binding: binding.host)

    def allocation(self, consumer: str) -> Allocation:
        return self.cloud.placement().allocation(consumer)

    def provider_name(self, provider: str) -> str:
        return self.sandbox.providers(uuid=provider)[0]["name"]

    def close(self) -> None:
        for host in self._dead:
            self.sandbox.revive(host)
        for path, body in self._undo:
            self._neutron.put(path, json=body)
        self._unshare()
        self._drop_claims()
        self.cloud.close()

    def _unshare(self) -> None:
        listed = self.cloud.network().transport.list
        for trunk in listed("/trunks", ["id"], {"project_id": self._public and self._projects}):
            self.remove_trunk(trunk["id"])
        for port in listed("/ports", ["id", "device_owner"], {"network_id": self._public}):
            if not port["device_owner"].startswith("network:"):
                self.remove_port(port["id"])
        for grant in listed(
            "/rbac-policies",
            ["id"],
            {"object_id": self._public, "target_tenant": "*", "action": "access_as_shared"},
        ):
            # A group that a port of another project still has stays shared, which harms nobody.
            self._neutron.delete(f"/rbac-policies/{grant['id']}", raise_exc=False)

    def _drop_claims(self) -> None:
        placement = self.sandbox.placement
        if not any(
            placement.get(f"/usages?project_id={project}").json()["usages"]
            for project in self._projects
        ):
            return
        consumers = {
            consumer
            for provider in self.sandbox.providers()
            if provider["name"].partition(":")[0] in seed.hosts_on("fabric")
            for consumer in placement.get(
                f"/resource_providers/{provider['uuid']}/allocations"
            ).json()["allocations"]
        }
        for consumer in consumers:
            if self.allocation(consumer).project_id in self._projects:
                placement.delete(f"/allocations/{consumer}")


def _network_fields(project: str, fields: Json) -> Json:
    return {"project_id": project} | {
        "router:external" if key == "external" else key: value for key, value in fields.items()
    }


def _subnet_fields(spec: Sub) -> Json:
    cidr = ipaddress.ip_network(spec.cidr)
    fields: Json = {
        "cidr": spec.cidr,
        "ip_version": cidr.version,
        "enable_dhcp": spec.dhcp,
        "gateway_ip": str(cidr[1]),
        "service_types": list(spec.service_types),
    }
    if spec.size is not None:
        pool = {"start": str(cidr[2]), "end": str(cidr[1 + spec.size])}
        fields["allocation_pools"] = [pool] if spec.size else []
    if spec.slaac:
        fields |= {"ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"}
    return fields
