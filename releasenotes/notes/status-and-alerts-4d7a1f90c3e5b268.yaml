---
features:
  - |
    ``portctl status`` lists the workers, conductors and computes. It checks the account, the
    services, the bus, the ledger, the clocks and ``base_mac``, and counts recent fallbacks to stock
    Nova.
  - |
    The stage stays at ``compute`` while any conductor of any cell is stock. You no longer have to
    limit it by hand while you replace the conductors.
  - |
    A worker takes new OpenStack credentials on SIGHUP.
  - |
    ``etc/`` has Prometheus alert rules, a Grafana dashboard, systemd overrides for the drop-ins, and
    a timer for ``portctl publish-audit``, which turns an audit's findings into metrics.
upgrade:
  - |
    The ledger has format 0003. Run ``portctl db sync`` before you restart the workers.
  - |
    ``portctl upgrade check`` and the ``stage`` gauge now say ``compute`` if no worker or no
    ``port-nova-conductor`` runs, or if a worker's password is refused. The command also makes the
    checks of ``portctl status``, so it can exit 1, 2 or 3 where it exited 0. An error in the command
    itself is now exit 2.
  - |
    ``/healthz`` returns 503 while Keystone refuses the worker's account.
  - |
    ``free_addresses`` and ``pool_addresses`` also have the labels ``network_name`` and
    ``segment_name``, so Prometheus begins new series for them.
fixes:
  - |
    Conductors on one host no longer overwrite each other's reports, which made the stage change
    every few seconds.
  - |
    Counters start at 0, so an alert sees the first error.
  - |
    A worker warns if its ``base_mac`` differs from the MAC addresses that Neutron gives.
