"""Play one case on whichever side the cloud runs now, and return what happened as plain JSON."""

import re
import time

import tools
from harness import GRACE, RACKS, cloud
from keystoneauth1.exceptions import HttpError
from tracebacks import Watch, parse

from . import compare, faults, observe
from .follow_ups import FOLLOW_UPS
from .meanwhile import ACTS
from .quick_lab import QuickLab, briefly, wait_for
from .scene import Scene

FORBIDDEN = r"disallowed by policy|ExternalNetworkAttachForbidden"
LEDGER_ERRORS = r"^(sqlalchemy|oslo_db|pymysql)\."


class Play:
    """`site` is the lab that outlives the cases. `stock` is stock's result, if this is our side."""

    def __init__(self, site, topology, case, stock=None):
        self.site, self.topology, self.case, self.stock = site, topology, case, stock
        self.outage = case.get("outage", {}) if stock else {}
        self.meanwhile = case.get("meanwhile", {})
        self.away = False
        self.result = {"case": case, "problems": []}

    def run(self):
        began = time.monotonic()
        self.topology.provide(self.case)
        self.lab = QuickLab()
        self.log, watch = tools.Log("conductor", *RACKS), Watch(cloud.ROOT / "log")
        try:
            faults.prepare(self.lab, self.case)
            self.scene = Scene(self.lab, self.topology, self.case)
            faults.inject(self.lab, self.case)
            self._boot()
            self._follow_up()
            self._finish()
        finally:
            self.site.heal()
            self.lab.close()
        self._read_logs(watch)
        return self.result | {"seconds": round(time.monotonic() - began, 1)}

    def _boot(self):
        lab, points = self.lab, {self.outage.get("at"), self.meanwhile.get("at")}
        resume = tools.pause(lab, "scheduler") if "scheduling" in points else None
        holds = [tools.switch(lab, f"{host}.slow") for host in RACKS if "spawning" in points]
        for call in points & set(faults.CALLS):
            lab.inject({"match": faults.CALLS[call], "delay_after": 2})
        self._reach("start")
        self.result["request"] = _answer(self.scene.request)
        if self.scene.servers:
            self._reach("create", self._call_is_under_way)
            self._reach("scheduling", self._waits_for_the_scheduler)
        if resume:
            resume()
        if self.scene.servers:
            self._reach("bind", self._call_is_under_way)
            self._reach("spawning", lambda: all(map(self._waits_to_spawn, self.scene.servers)))
        for hold in holds:
            hold.unlink()
        briefly(self._at_rest, 120)
        self.result["booted"] = observe.observe(self.scene)
        if self.stock:
            self.result["recorded"] = any(map(_took_our_path, self.scene.servers))
        lab.heal()

    def _reach(self, point, arrived=lambda: True):
        """Hold the boot at this point for whatever the case does there."""
        if point in (self.outage.get("at"), self.meanwhile.get("at")):
            wait_for(lambda: arrived() or self._at_rest())
        if point == self.outage.get("at"):
            tools.OUTAGES[self.outage["what"]](self.site)
            self.away = True
        if point == self.meanwhile.get("at"):
            self.result["meanwhile"] = _answer(ACTS[self.meanwhile["what"]], self.scene)

    def _at_rest(self):
        return all(map(_rests, self.scene.servers))

    def _call_is_under_way(self):
        makes_none = self.outage["at"] == "create" and not any("uuid" in n for n in self.scene.nics)
        # With the scheduler or the spawn held, a boot that skips the call never comes to rest.
        skipped = self.outage["at"] == "create" and self._waits_for_the_scheduler()
        return all(self.lab.fired()) or makes_none or skipped

    def _waits_for_the_scheduler(self):
        if not self.stock or self.away or "stock Nova's path" in self.log.text():
            return True
        query = "select 1 from operations where server_id = %s and ended_at is not null"
        return all(tools.sql("extra", query, each["id"]) for each in self.scene.servers)

    def _waits_to_spawn(self, server):
        """Stock Nova makes the ports while the spawn waits, and logs it if that fails."""
        vm_state, task_state, _ = tools.state(server)
        return vm_state == "error" or (
            task_state == "spawning"
            and (tools.info_cache(server) or "failed network setup" in self.log.text())
        )

    def _follow_up(self):
        """An outage lasts through this. The other faults have ended."""
        if "then" in self.case and [each["status"] for each in self.result["booted"]] == ["ACTIVE"]:
            act = FOLLOW_UPS[self.case["then"]]
            if "unfit" in self.case:
                faults.spoil_targets(self.lab, self.case, *self.scene.servers)
            self.result["then"] = _answer(act, self.scene, *self.scene.servers)
            self.result["followed"] = observe.observe(self.scene)
            self.lab.heal()

    def _finish(self):
        self.site.heal()
        self._check()
        self.lab.delete_servers()
        self._check()
        self.result |= {
            "free_ports": observe.free_ports(self.lab),
            "names": observe.names(self.scene),
            "subnets": self.topology.subnet_names,
            "chosen": self.scene.chosen,
        }

    def _check(self):
        """The closing check. Stock's problems are only noted, and they excuse the same of ours."""
        found = []

        def passes():
            found[:] = self.lab.problems()
            return not compare.new_problems(self.stock["problems"] if self.stock else [], found)

        briefly(passes, GRACE if self.stock else 3)
        self.result["problems"] += found

    def _read_logs(self, watch):
        """Our code may pass on the errors that stock Nova logs, and may say why a boot failed."""
        errors = {each.error for each in parse(self.log.text())}
        self.result["forbidden"] = any(re.search(FORBIDDEN, error) for error in errors)
        self.result["errors"] = sorted({error.partition(":")[0] for error in errors})
        if self.stock:
            for error in self.stock["errors"]:
                watch.expect(f"^{re.escape(error)}:")
            if any(server["status"] == "ERROR" for server in self.result["booted"]):
                watch.expect(r"^nova\.exception\.(Nova|BuildAbort)Exception:")
            if self.outage.get("what", "").startswith("db-"):
                watch.expect(LEDGER_ERRORS)
            self.result["tracebacks"] = list(watch.unexpected())


def _rests(server):
    """A compute that starts puts a server on its way in ERROR with no fault, and then builds it."""
    vm_state, task_state, _ = tools.state(server)
    is_final = vm_state != "error" or tools.fault(server)
    return vm_state not in (None, "building") and task_state is None and bool(is_final)


def _took_our_path(server):
    query = "select 1 from instance_system_metadata where instance_uuid = %s and `key` = %s"
    return bool(tools.sql("nova_cell1", query, server["id"], "port_orchestrator"))


def _answer(act, *arguments):
    """What the act returned, or the status with which an API refused it."""
    try:
        return act(*arguments)
    except HttpError as error:
        return f"HTTP {error.http_status}"
