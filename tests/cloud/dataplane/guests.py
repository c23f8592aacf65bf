"""Reach a real guest from its host, and read what it was told."""

import json
import subprocess
from xml.etree import ElementTree

from dataplane.namespaces import on
from programs import environment
from settings import ROOT


def virsh(server, verb):
    command = on(server["OS-EXT-SRV-ATTR:host"], "virsh", verb, server["id"])
    return subprocess.check_output(command, env=environment())


def pull_the_plug(server):
    virsh(server, "destroy")


def from_config_drive(server, path):
    drive = ROOT / f"instances/{server['id']}/disk.config"
    return json.loads(subprocess.check_output(["isoinfo", "-R", "-i", drive, "-x", path]))


def network_data(server):
    return from_config_drive(server, "/openstack/latest/network_data.json")


def interfaces(server):
    """The XML of each interface of the libvirt domain."""
    domain = ElementTree.fromstring(virsh(server, "dumpxml"))
    return [ElementTree.tostring(each, "unicode") for each in domain.iterfind("devices/interface")]
