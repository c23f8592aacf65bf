---
features:
  - |
    ``portctl status`` and ``portctl upgrade check`` need no ``port-conductor`` and no ledger. Give them
    ``--config-file /etc/nova/nova.conf``. They ask Nova's conductors over Nova's message bus.
  - |
    ``portctl repair`` accepts the marker in a port's description as proof that we created the port. It
    needs no ledger for that.
upgrade:
  - |
    ``[rollout] observe``, ``projects``, ``networks`` and ``percent``, and ``[upgrade] stage``, have
    moved to the section ``[port_orchestrator]`` of ``nova.conf``, under the same names. **Put them there
    on every conductor before you restart port-nova-conductor.** Otherwise it serves every boot at the
    highest stage, even if you were only observing. Then remove them from the files of ``port-conductor``
    and ``portctl``, which refuse to run while they are there.
  - |
    ``[upgrade] rpc_pin`` now limits only the service's own callers. If you used it for Nova, set
    ``[port_orchestrator] stage`` in ``nova.conf``: ``compute`` for 0, and ``create`` for 1. If you used
    ``[upgrade] stage`` for other callers, set ``rpc_pin`` in the same way.
  - |
    Remove ``[conductor] base_mac`` and ``[conductor] neutron_policy_file``. They are errors now. Neutron
    chooses each MAC address, and applies its own policy to the user's token. A caller whose users must
    obey that policy must give the token to ``Client.for_request``.
  - |
    Back the ledger up, stop every worker, and run ``portctl db sync``. An earlier
    release cannot use the ledger afterwards. In format 0004, the record of each of Nova's servers
    becomes a last operation in its history,
    of kind ``upgrade``. Nova's unfinished operations end as ``CANCELLED``. Of Nova's debts,
    only those that delete a port are kept. So run ``portctl recover`` before the upgrade, until
    ``portctl list --debt`` shows no server of Nova's, and run ``portctl audit`` after it.
  - |
    ``portctl cleanup pause`` no longer applies to Nova's conductors. To
    pause their clean-up, set ``[port_orchestrator] pause_cleanup`` in ``nova.conf``. If clean-up is
    paused when you upgrade, set that option first. The metrics ``cleanup_paused``, ``debts`` and
    ``undecided_servers`` describe only the service.
  - |
    The service refuses the caller ``nova`` with ``WRONG_CALLER``. If your own program uses that name,
    release its servers before the upgrade, and give it another name. Replace ``Client.gate("nova")``
    with ``portctl upgrade check -f json``.
  - |
    ``Client.review``, ``Review``, the RPC call ``report_conductor``, RPC version 1.1 with its argument
    ``awaited_until``, and the field ``Operation.awaited_until`` are gone. In place of ``review``, compare
    ``Client.list_servers`` with your own records. Call at version 1.0.
  - |
    ``portctl list``, ``portctl show``, ``portctl reconcile``, ``Client.list_servers`` and ``Client.show``
    leave out Nova's servers. Use ``portctl explain``, ``portctl history`` or ``portctl audit`` for those.
    ``reconcile`` no longer has the kinds ``ENDED`` and ``UNKNOWN_SERVER``, or the result ``left``.
  - |
    Nova's servers have no ``commit`` operation in the history, the metrics or the notifications. Watch
    for ``bind`` instead. Both notifications of an operation of Nova's are sent after it has ended, and
    none is sent while no worker runs. The fallback reason ``overloaded`` is gone. Install the new
    ``alerts.yml``.
  - |
    In ``portctl status`` and ``portctl upgrade check``, the checks ``base_mac`` and ``clocks`` are gone,
    and ``sweep`` and ``cleanup`` are new. A worker's ``cell`` is ``null``. A script must accept ``null``
    for a ``stage`` that could not be learned. While the rollout only observes, or chooses no server, the
    stage is ``compute``, and the exit code is 1. It is also 1 while clean-up is paused.
  - |
    If Nova's ``control_exchange`` is not ``nova``, set ``[monitoring] nova_exchange`` in the file of
    ``port-conductor``. The metrics ``stage`` and ``stock_conductor`` are left out while Nova's conductors
    do not answer, and on a worker whose bus reaches only the conductors of one cell.
  - |
    ``port-conductor``, and every command of ``portctl`` but ``status`` and ``upgrade check``, refuse
    Nova's configuration files. If you gave them ``nova.conf``, or keep ``[port_orchestrator]`` in the same
    file as their options, give them a file of their own.
