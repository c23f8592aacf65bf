---
features:
  - |
    ``portctl cleanup pause``, ``resume`` and ``status`` stop and restart background clean-up. They
    work while the workers are down. ``portctl list`` and ``show`` have the field ``undecided``.
  - |
    ``portctl reconcile`` brings a restored, stale or empty ledger in line with Nova, Neutron and
    Placement. The manual has a runbook for backup and restore.
  - |
    ``portctl audit`` reports a server that has lost a NIC as ``MISSING_PORT``, with the commands
    that bring the port back.
upgrade:
  - |
    ``portctl repair`` no longer takes Nova's 404 as proof that a server is gone. Without a deleted
    row or other evidence, an ``ORPHAN_PORT`` or ``LEAKED_ALLOCATION`` is ``manual``. An allocation
    that no port names can still be released by the id of its finding, but not by ``--all``.
  - |
    If there is a ledger, ``portctl audit`` now reads it once for each server. With
    ``transport_url`` set, it therefore needs a running worker.
security:
  - |
    ``portctl repair`` no longer binds another project's port that has a server's id as its
    ``device_id`` to that server's host.
