"""Placement traits: which network a provider of bandwidth reaches, and which host is disabled."""

import re

DISABLED_TRAIT = "COMPUTE_STATUS_DISABLED"
PHYSNET_TRAIT = "CUSTOM_PHYSNET_"
TUNNEL_TRAIT = "CUSTOM_NETWORK_TUNNEL_PROVIDER"


def physnet_trait(physical_network: str) -> str:
    return PHYSNET_TRAIT + re.sub("[^0-9A-Za-z]+", "_", physical_network).upper()
