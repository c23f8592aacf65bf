"""Give a running worker the credentials that its configuration has now."""

import contextlib
import logging
from collections.abc import Iterator

from oslo_config import cfg

from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.conductor.ownership import claim_ledger
from orchestrator.conductor.worker import Worker
from orchestrator.conf.services import SERVICE_TYPES
from orchestrator.monitoring.status.cloud_checks import log_in
from orchestrator.monitoring.status.messages import Account


def use_credentials(worker: Worker, conf: cfg.ConfigOpts) -> None:
    """Raise, and change nothing, if these do not work while the present ones do."""
    cloud, old = Cloud.from_conf(conf, cache_seconds=conf.conductor.cache_seconds), worker.cloud
    account = log_in(cloud) if cloud.has_credentials else Account()
    if old and old.has_credentials:
        if not cloud.has_credentials:
            raise PortError(Code.MISCONFIGURED, "[neutron] no longer has credentials.")
        if account.error and log_in(old).error is None:
            raise PortError(
                Code.MISCONFIGURED, f"{account.error.message} The earlier credentials still work."
            )
    if cloud.has_credentials and not worker.cells:
        claim_ledger(worker.database, cloud)
    worker.use(cloud)
    worker.fleet.note_account(account)


@contextlib.contextmanager
def no_warnings_about_credentials(conf: cfg.ConfigOpts) -> Iterator[None]:
    """oslo.config would say that it ignores the changes that `use_credentials` takes."""
    sections = {*SERVICE_TYPES, *(conf[group].auth_section for group in SERVICE_TYPES)} - {None}

    def is_about_something_else(record: logging.LogRecord) -> bool:
        return not (isinstance(record.args, dict) and record.args.get("group") in sections)

    logger = logging.getLogger(cfg.__name__)
    logger.addFilter(is_about_something_else)
    try:
        yield
    finally:
        logger.removeFilter(is_about_something_else)
