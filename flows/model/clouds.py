"""How one cloud is told from another."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CloudName:
    url: str  # That of Keystone, without its version. In a cloud without Keystone, Neutron's.
    region: str = ""

    def __str__(self) -> str:
        return f"{self.url}, region {self.region}" if self.region else self.url
