---
features:
  - |
    ``port-nova-conductor`` creates and binds the ports itself. A Nova cloud no longer needs
    ``port-conductor`` or a ledger. Keep them if you want history, metrics, notifications or observe
    mode, or if other programs call the service.
upgrade:
  - |
    Upgrade in this order. Nova keeps booting servers meanwhile.

    #. **First** copy the options of ``[rollout]``, and ``[upgrade] stage``, from the workers' file to
       ``[port_orchestrator]`` in the ``nova.conf`` of every conductor.
    #. Set ``[upgrade] stage = compute`` in the workers' file, and send them SIGHUP. Set
       ``[port_orchestrator] stage = compute`` in ``nova.conf`` too.
    #. Wait until no server is building or moving, no operation is running, and no debt is left.
    #. Stop the workers, and remove the moved options from their file. Install the new release, and
       restart every drop-in.
    #. Run ``portctl db sync``, and start the workers.
    #. Set ``stage`` in ``nova.conf`` to ``auto``, or to the cap that you had before, and send the
       conductors SIGHUP.
  - |
    A conductor stays at stage ``compute`` if its own host has a file of the service's with ``[rollout]``,
    ``[upgrade] stage`` or ``[upgrade] rpc_pin``, or has one that it may not read. To end that, set
    ``stage``, ``observe``, ``projects``, ``networks`` or ``percent`` in ``nova.conf``. ``stage = auto``
    is enough. A conductor cannot see a file on another host, or one that is not in a default place.
  - |
    The conductor now does all of its work with the accounts in ``nova.conf``. Check that the account of
    ``[neutron]`` has the roles ``admin`` and ``service``. The service's section ``[conductor]`` no longer
    applies to Nova's boots.
  - |
    Remove ``[conductor] check_ovn_controllers``. It is ignored, with a warning. With OVN, we no longer list
    agents in the background, because that could make Neutron take live controllers for dead, and refuse
    stock Nova's binds. If you want those checks, let your monitoring run ``openstack network agent list``.
  - |
    Remove ``[port_orchestrator] build_start_timeout``. It is ignored, with a warning. A build that no
    compute begins now stays in ``BUILD``, as on stock Nova. Its ports are freed when you delete the server.
  - |
    Remove ``[port_orchestrator] report_interval``. It is ignored, with a warning, because the drop-ins
    no longer send reports. A compute that still runs the previous release counts as stock.
  - |
    The number of boots in progress no longer follows what Neutron can take. If
    ``[port_orchestrator] max_concurrent_boots`` is not set, there is no limit. Set it if bursts of boots
    overload your Neutron. No boot takes stock Nova's path for the reason ``overloaded`` any more, so
    remove that reason from your own alerts.
  - |
    ``portctl cleanup pause`` no longer pauses the sweep, and the sweep never pauses itself. In your
    runbook for restoring Nova's databases, set ``[port_orchestrator] pause_cleanup = true`` in
    ``nova.conf``, and send every conductor SIGHUP. The ports of deleted servers are freed even then.
  - |
    A new port has its server's id as ``device_id`` from the start, and the description
    ``Reserved by port-orchestrator``. When it is given to the server, the description becomes
    ``port-orchestrator:SERVER``, and stays so. Before, that description meant an unused port, and the bind
    cleared it. **Change any script that deletes ports with that description.** Existing ports are not
    changed.
  - |
    A server whose conductor has died is put in ``ERROR`` only when a conductor on the same host confirms
    that. If the host stays away, the ports are freed after 200 seconds, and the server stays in ``BUILD``
    until you delete it. If several conductor containers have the same host name and database, give each
    its own ``[DEFAULT] host``.
  - |
    A conductor that goes back to stock Nova is now noticed within 15 seconds for each conductor host. Cap
    the stage at ``compute`` before you go back. Go back on the computes before the conductors, because an
    upgraded compute leaves a port to the sweep if Neutron refuses to delete it.
fixes:
  - |
    A conductor that only stalls no longer loses its boots, and a conductor's crash no longer pauses
    clean-up.
