---
features:
  - |
    ``portctl cleanup pause``, ``resume`` and ``status`` stop and restart background clean-up. They
    work while the workers are down. ``portctl list`` and ``show`` have the field ``undecided``.
  - |
    ``portctl reconcile`` updates a restored, old or empty ledger to match Nova, Neutron and
    Placement. The manual has a runbook for backup and restore.
  - |
    ``portctl audit`` reports a server that has lost a NIC as ``MISSING_PORT``, with the commands
    that bring the port back.
upgrade:
  - |
    ``portctl repair`` no longer takes Nova's 404 as proof that a server is gone. It needs a
    deleted row or other evidence. Without that, the result for an ``ORPHAN_PORT`` or a
    ``LEAKED_ALLOCATION`` is ``manual``. If no port refers to an allocation, you can still release it
    by giving the id of its finding. ``--all`` does not release it.
  - |
    If there is a ledger, ``portctl audit`` now reads it once for each server. With
    ``transport_url`` set, it therefore needs a running worker.
security:
  - |
    ``portctl repair`` no longer binds another project's port that has a server's id as its
    ``device_id`` to that server's host.
