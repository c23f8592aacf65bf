"""Give a running worker the credentials that its configuration has now."""

import contextlib
import logging
from collections.abc import Iterator

from oslo_config import cfg

from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.conductor.fleet.fleet import log_in
from orchestrator.conductor.worker import Worker
from orchestrator.conf.services import SERVICE_TYPES


@contextlib.contextmanager
def new_credentials(worker: Worker, conf: cfg.ConfigOpts) -> Iterator[None]:
    """Check them, run the block, and then use them. Working ones never give way to refused ones."""
    cloud, old = Cloud.from_conf(conf, cache_seconds=conf.conductor.cache_seconds), worker.cloud
    account = log_in(cloud)
    if old and old.has_credentials:
        if not cloud.has_credentials:
            raise PortError(Code.MISCONFIGURED, "[neutron] no longer has credentials.")
        if account.error and log_in(old).error is None:
            raise PortError(
                Code.MISCONFIGURED, f"{account.error.message} The earlier credentials still work."
            )
    sections = {*SERVICE_TYPES, *(conf[group].auth_section for group in SERVICE_TYPES)}

    def is_true(record: logging.LogRecord) -> bool:
        """oslo.config would warn that it ignores the changes that we are about to use."""
        return not (isinstance(record.args, dict) and record.args.get("group") in sections)

    logger = logging.getLogger(cfg.__name__)
    logger.addFilter(is_true)
    try:
        yield
    finally:
        logger.removeFilter(is_true)
    worker.use(cloud)
    worker.fleet.note_account(account)
