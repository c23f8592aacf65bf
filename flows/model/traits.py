"""The Placement traits by which Neutron says what network a provider of bandwidth reaches."""

import re

PHYSNET_TRAIT = "CUSTOM_PHYSNET_"
TUNNEL_TRAIT = "CUSTOM_NETWORK_TUNNEL_PROVIDER"


def physnet_trait(physical_network: str) -> str:
    return PHYSNET_TRAIT + re.sub("[^0-9A-Za-z]+", "_", physical_network).upper()
