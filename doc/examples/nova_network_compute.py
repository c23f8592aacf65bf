from contextlib import closing

from orchestrator import compute
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.nova_network import Cells


def finish(conf, hand_off):
    with closing(Cloud.from_conf(conf)) as cloud, closing(Cells(conf)) as cells:
        return compute.finish(cloud, hand_off, nova_network=cells.gateway())
