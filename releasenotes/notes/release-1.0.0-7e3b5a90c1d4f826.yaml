---
prelude: >
  Servers get their Neutron ports before scheduling, and keep them through reschedules and moves,
  beside an unmodified Nova. A Nova cloud now needs only ``port-nova-conductor``. The service
  ``port-conductor`` is optional.
features:
  - |
    ``port-nova-conductor`` creates and binds the ports itself. Keep ``port-conductor`` if you want history,
    metrics, notifications or observe mode, or if other programs call it. ``portctl status`` and
    ``portctl upgrade check`` work without it, with ``--config-file /etc/nova/nova.conf``.
  - |
    Each port that we create says so in its description. Clean-up and repair take something from a guest
    only if two of Nova, Neutron and Placement agree, and none objects.
  - |
    The scheduler avoids hosts whose agents are dead or lack a port's physical network, also for a trunk's
    subports. The hint ``port_subnet=SUBNET_ID`` boots a server on that subnet.
  - |
    ``port-nova-compute`` attaches and detaches ports itself, with their guarantees, in every rack.
  - |
    ``portctl drain`` empties hosts, a segment or a subnet. With the operator's or the owner's consent, a
    server can move to another rack with a new address.
  - |
    ``portctl explain`` begins with a verdict on the server, and its fix. ``capacity --by-subnet`` and
    ``subnet holders`` show who uses a subnet. ``audit --write-review`` lets you approve or acknowledge many
    findings at once. ``Client.list_operations`` takes ``error``.
  - |
    ``etc/deploy/`` has an Ansible role, and recipes for kolla-ansible, OpenStack-Ansible and openstack-helm.
  - |
    ``portctl demo`` compares stock Nova with the drop-ins, on a sandbox that runs a real Nova.
upgrade:
  - |
    **From 0.1.0, upgrade in this order.** Workers of different releases must not run at the same time. Nova
    keeps booting servers meanwhile.

    #. **First** copy ``[rollout] observe``, ``projects``, ``networks`` and ``percent``, and
       ``[upgrade] stage``, from the workers' file to ``[port_orchestrator]`` in the ``nova.conf`` of every
       conductor. Otherwise a cloud that only observed begins to serve every boot. If clean-up is paused, also
       set ``pause_cleanup = true`` there.
    #. Check that the account of ``[neutron]`` in ``nova.conf`` has the roles ``admin`` and ``service``.
    #. Set ``[upgrade] stage = compute`` in the workers' file, and send them SIGHUP. Set
       ``[port_orchestrator] stage = compute`` in ``nova.conf`` too.
    #. Wait until no server is building or moving, and no operation is running. Run ``portctl recover`` until
       ``portctl list --debt`` is empty. Of Nova's debts, the migration keeps only those that delete a port.
    #. Stop every worker, and change the configuration as the next note says. Install the new release,
       ``portctl`` included, and restart every drop-in. A compute that still runs 0.1.0 counts as stock.
    #. Back up the ledger, run ``portctl db sync``, and start the workers. The ledger then has format 0005,
       which 0.1.0 cannot use. The record of each of Nova's servers becomes an operation of kind ``upgrade``
       in its history, and Nova's unfinished operations end as ``CANCELLED``.
    #. Set ``stage`` in ``nova.conf`` to ``auto``, or to your earlier cap, and send the conductors SIGHUP.
    #. Install the new ``alerts.yml``, and run ``portctl audit``. If the service's clean-up had paused itself,
       run ``portctl cleanup resume``.

    As a safeguard, a conductor stays at stage ``compute`` if a file of the service's on its own host, in a
    default place, is unreadable or has ``[rollout]``, ``[upgrade] stage`` or ``[upgrade] rpc_pin``. That ends
    when ``nova.conf`` sets ``stage``, ``observe``, ``projects``, ``networks`` or ``percent``.
  - |
    **Configuration.**

    * Remove ``[rollout]``, ``[upgrade] stage``, and ``[conductor] cleanup_limit``, ``base_mac`` and
      ``neutron_policy_file``. They are errors now. If you had set ``base_mac``, set it in ``neutron.conf``.
    * Remove ``[conductor] check_ovn_controllers``, and ``[port_orchestrator] build_start_timeout`` and
      ``report_interval``. They are ignored, with a warning. To have OVN's controllers checked, let your
      monitoring run ``openstack network agent list``.
    * ``[conductor]`` and ``[upgrade] rpc_pin`` no longer apply to Nova. If you used ``rpc_pin`` for Nova, set
      ``[port_orchestrator] stage``: ``compute`` for 0, and ``create`` for 1. If you used ``[upgrade] stage``
      for other callers, set ``rpc_pin`` in the same way.
    * Set ``[port_orchestrator] max_concurrent_boots`` if bursts overload your Neutron. There is no other limit
      now.
    * If Nova's ``control_exchange`` is not ``nova``, set ``[monitoring] nova_exchange`` for the workers.
    * If several conductor containers have one host name and database, give each its own ``[DEFAULT] host``.
    * Give ``port-conductor`` and ``portctl`` a file of their own, without ``[port_orchestrator]``. Only
      ``status`` and ``upgrade check`` accept Nova's.
    * The configuration, ``clouds.yaml`` and ``secure.yaml`` must be UTF-8. Convert a file with
      ``iconv -f UTF-16 -t UTF-8``. Move a configuration file whose path has a ``$``.
    * ``OS_CLOUD`` and the variables of an ``openrc`` now come before ``[neutron]``. ``OS_REGION_NAME``,
      ``OS_INTERFACE``, ``OS_CACERT``, ``OS_CERT`` and ``OS_KEY`` replace what ``clouds.yaml`` says. Unset them
      if the files must apply. To use another cloud than the configuration's, give its own ``--config-file``.
    * A ledger belongs to one cloud and region. If you used one for several, such as the default SQLite file,
      give each its own ``[database] connection``, and run ``portctl reconcile --apply`` for each. After
      Keystone's URL or the region's name has changed, run ``portctl db sync --forget-cloud``.
    * Give all nodes of the ledger's Galera cluster the same ``server_id``. Allow for a larger ledger, because
      ``db purge`` keeps the history of a server of Nova's until its ports are released.
    * Run ``portctl sandbox down`` before you upgrade, and install the extra ``sandbox`` again. Its cloud
      ``sandbox`` is now the user ``service`` in the project ``service``.
  - |
    **Ports.**

    * **Change any script that deletes ports with the description** ``port-orchestrator:SERVER``. That meant an
      unused port, and now marks a port that its server has got.
    * A prepared port now has its server's ``device_id``, and the description ``Reserved by port-orchestrator``.
      Change scripts that look for an empty ``device_id``.
    * Do not change these descriptions, and give ``Restored by port-orchestrator`` to no port, because the sweep
      deletes such a port when it is detached.
    * Existing ports get no description, so keep the ledger as the proof that we created them.
  - |
    **Running Nova.**

    * ``portctl cleanup pause`` no longer pauses the sweep, and nothing pauses itself. Before you restore one of
      Nova's databases, set ``[port_orchestrator] pause_cleanup = true``, and send every conductor SIGHUP.
    * A boot with a server group, a NUMA topology, PCI devices or an SR-IOV port now binds on the compute. It takes
      stock Nova's path until every host runs ``port-nova-compute``.
    * A server stays in ``BUILD`` if no compute begins its build, or if its conductor's host stays away. Delete it.
    * Before you go back to stock Nova, cap the stage at ``compute``, and go back on the computes first. Before you
      roll back from this release, wait until no port's name begins with ``keeper-for-``.
  - |
    **Scripts that run portctl.**

    * Tables may shorten ids. Read ``-f json``, ``-f csv`` or ``-f value``.
    * ``list``, ``show`` and ``reconcile`` leave out Nova's servers. Use ``explain``, ``history`` or ``audit``.
    * ``status`` and ``upgrade check`` have lost the checks ``base_mac`` and ``clocks``, and gained ``sweep`` and
      ``cleanup``. A worker's ``cell`` is ``null``, and so is a ``stage`` that could not be learned. Both exit with
      1 while clean-up is paused. While the rollout only observes or chooses no server, the stage is ``compute``:
      ``status`` exits with 0, and ``upgrade check`` with 1.
    * ``explain`` begins with rows of the operation ``now``. Skip them if you want only the history. Its last row
      can be ``UNKNOWN`` for a deleted server, and ``PORT_DISABLED`` for a port.
    * The ids of findings have changed, so run ``audit`` again before you repair by id. It can have new findings
      for offloaded servers and for subports.
    * ``audit`` no longer prints commands in ``repair`` or ``detail`` for a lost NIC, or for a port that has no
      description of ours. For the first, run ``repair ID --apply``, with ``--security-group`` for a user's deleted
      port. For the second, use a review.
    * ``repair`` needs a review to change an address, or if only Nova's row shows where a server is. Otherwise the
      result is ``manual``, and the exit code is 1.
    * ``reconcile --apply`` now deletes the reserved ports that no record lists, with the result ``deleted``. The
      kind ``UNLISTED_ALLOCATION`` is new. The kinds ``ENDED`` and ``UNKNOWN_SERVER``, and the result ``left``, are
      gone.
  - |
    **Monitoring.**

    * Nova's servers have no ``commit`` operation. Watch for ``bind``. Both notifications of an operation of Nova's
      are sent after it has ended, and none while no worker runs.
    * Remove the fallback reason ``overloaded`` from your own alerts.
    * The metrics ``cleanup_paused``, ``debts`` and ``undecided_servers`` describe only the service. ``stage`` and
      ``stock_conductor`` are absent while Nova's conductors do not answer, and on the bus of a single cell.
  - |
    **Programs that call the service.**

    * The token of ``Client.for_request`` or ``compute.finish`` now creates the ports. Give a valid one of the
      server's project, or of an administrator, to ``prepare``, ``bind``, ``allocate`` and ``attach``. Otherwise the
      call fails with ``CREDENTIALS_REFUSED`` or ``NETWORK_FORBIDDEN``, whatever ``Rights`` says.
    * ``Rights.roles`` is no longer checked against Neutron's policy. Without a token, ``admin`` and ``service`` keep
      their rights, and other roles have a member's. If your policy is different, give the user's token.
    * Neutron chooses each MAC, so ``MAC_IN_USE`` no longer occurs. Take each port's id, MAC and addresses from the
      reply of ``bind``, and not of ``prepare``.
    * If a worker dies before it has created a port, repeat the call with the same key, or the ``portctl`` command.
      ``Client`` does that by itself.
    * A bound server is no longer released when its hold lapses or its boot is interrupted. After a restart, call
      ``commit`` or ``abandon`` for each boot that you had begun. ``Client.list_servers`` shows them.
    * If you copied the manual's example for your own scheduler, copy it again. Its ``release`` after a failure
      could delete a running server's ports.
    * For a server that has been bound, ``prepare``, ``bind`` and ``reschedule`` fail with ``SERVER_CONFLICT`` while
      a port is ``ACTIVE``. Stop the guest first, or use a move.
    * The caller ``nova`` is refused. If your program has that name, release its servers before the upgrade, and
      rename it. Replace ``Client.gate("nova")`` with ``portctl upgrade check -f json``.
    * ``Client.review``, ``Review``, ``Operation.awaited_until``, the call ``report_conductor`` and RPC version 1.1
      are gone. Call at version 1.0, and compare ``Client.list_servers`` with your own records. That and
      ``Client.show`` leave out Nova's servers.
    * ``Client.permit_cleanup`` no longer counts against a limit, so limit your own clean-up.
    * To give the service ports that you made yourself, first set their ``device_owner`` to
      ``compute:port-orchestrator:CALLER``.
    * If the id of a server or a move is a UUID, and the cloud has Nova, Nova's API must answer, and the service's
      account must be able to read every project's servers.
    * After the ledger was restored or lost, give ``resources`` to move a server that has no allocation. To release
      an unknown server that has an allocation and no port, name its project in a ``Sighting``, or with
      ``portctl release --project``.
    * With nova-network, a server gets no address in a cell for ``[conductor] watch_seconds`` after a call there got
      no answer. Boot another, or wait. A failed ``compute.finish`` no longer deallocates, so reschedule or release
      its server. After an outage or a restore, release each undecided server that does not run.
deprecations:
  - |
    The ``nova-network`` backend is deprecated. It serves only clouds of Nova 20 or older.
security:
  - |
    A member no longer gets a port that Neutron's policy refuses, if the caller gives the user's token. Nova always
    does.
  - |
    A caller can no longer change a port or an allocation of Nova's, or a port of another service, by using the id
    of its device.
fixes:
  - |
    Clean-up and repair no longer take a running guest's port or allocation when the ledger or Nova's database is
    wrong. A user's port, and an address that a user has added, are no longer removed after a failed boot.
  - |
    A stalled conductor or a restarted compute no longer fails boots. A boot that fails in the conductor frees its
    volumes, and a reschedule stays on a requested node.
  - |
    A boot is no longer refused for addresses or quota that other boots have only reserved, for addresses in use
    outside the pools, or for a guarantee that no host reports.
  - |
    With ``port-nova-compute``, a move outlasts a short outage of Neutron, an attach or a detach survives a lost
    reply, and a resize can be reverted although a port's allocation was missing.
  - |
    Without Neutron's ``port-resource-request-groups``, ``allocation`` in ``binding:profile`` is now the provider's
    id, so a detach works.
  - |
    Workers and ``portctl`` work with ``[oslo_messaging_rabbit] use_queue_manager = true``.
  - |
    ``portctl drain-plan`` names every blocker of a server, in ``fix`` and the new column ``blockers``. Its
    evacuation commands no longer have ``--wait``, which never returned.
