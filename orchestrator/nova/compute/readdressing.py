"""Swap a moving server's addresses just before Nova binds its ports on this host.

At that moment no guest uses them: it is shelved, powered off on its other host, or on a dead host.
"""

from typing import Any

from nova.compute import task_states

from flows.model.errors import PortError
from orchestrator.nova import marks, translate
from orchestrator.nova.compute.network_api import NetworkAPI
from orchestrator.nova.keepers import KeeperPorts


class ReaddressingAPI(NetworkAPI):
    def setup_instance_network_on_host(
        self,
        context: Any,
        instance: Any,
        host: str,
        migration: Any = None,
        provider_mappings: Any = None,
    ) -> None:
        self._swap(context, instance, migration)
        super().setup_instance_network_on_host(
            context, instance, host, migration, provider_mappings
        )

    def migrate_instance_finish(
        self, context: Any, instance: Any, migration: Any, provider_mappings: Any
    ) -> None:
        self._swap(context, instance, migration)
        super().migrate_instance_finish(context, instance, migration, provider_mappings)

    def _swap(self, context: Any, instance: Any, migration: Any) -> None:
        if marks.KEEPERS not in instance.system_metadata or (
            migration and migration.is_live_migration
        ):
            return
        try:
            KeeperPorts(self.services, context, instance.uuid, as_user=True).swap(
                migration.uuid if migration else "",
                back=instance.task_state == task_states.RESIZE_REVERTING,
            )
        except PortError as error:
            raise translate.nova_error(error) from error
