---
features:
  - |
    One reconciler decides all clean-up and repair. It takes something from a guest only if two witnesses
    agree and none objects. The witnesses are Nova's record, Neutron and Placement. If they disagree, the
    finding says which one looks wrong, and how to check.
  - |
    ``portctl audit --write-review FILE`` writes the findings to a file, in which you approve or
    acknowledge each one. ``repair --review FILE`` makes the approved repairs. With ``--review``, ``audit``
    and ``publish-audit`` leave out the acknowledged findings.
upgrade:
  - |
    Remove ``[conductor] cleanup_limit``. It is an error now, because clean-up no longer pauses itself.
    ``portctl cleanup pause`` still works. If clean-up had paused itself before the upgrade, it stays
    paused until you run ``portctl cleanup resume``. ``Client.permit_cleanup`` no longer counts against a
    limit, so a caller that relied on that must limit its own clean-up.
  - |
    The ledger has format 0005. Back it up, stop every worker, and run ``portctl db sync``.
  - |
    A ledger now belongs to one cloud and region, and a worker or ``portctl`` with the account of another
    refuses it. If you have used one ledger for several clouds, such as the default SQLite file, give each
    cloud its own ``[database] connection``. Then run ``portctl reconcile --apply`` for each. After
    Keystone's URL or the region's name has changed, run ``portctl db sync --forget-cloud``.
  - |
    ``OS_CLOUD`` and the variables of an ``openrc`` file now come before the account in ``[neutron]``. If
    you name one cloud or region, and the configuration or the ledger is for another, ``portctl`` refuses.
    To use the account in ``[neutron]``, unset those variables. To use another cloud, give its own
    ``--config-file``.
  - |
    ``OS_REGION_NAME``, ``OS_INTERFACE``, ``OS_CACERT``, ``OS_CERT`` and ``OS_KEY`` now replace what
    ``clouds.yaml`` says, as in the ``openstack`` command. Unset them if the file's values must apply.
  - |
    ``portctl audit`` no longer prints commands that bring back a lost NIC, or that delete a port that has
    no marker. If a script ran the text of the columns ``repair`` or ``detail``, change it. For
    ``MISSING_PORT``, run ``portctl repair ID --apply``, and add ``--security-group`` for a user's deleted
    port. For a port that has no marker, use a review.
  - |
    A port that ``repair`` creates in place of one of ours has the description
    ``Restored by port-orchestrator``, and the sweep deletes it when it is detached. Do not give that
    description to any other port.
  - |
    ``portctl repair`` changes an address for ``WRONG_SEGMENT`` only if a review says ``repair`` for that
    finding. It also needs a review if only Nova's row shows where a server is. Without one, the result is
    ``manual``, and the exit code is 1.
  - |
    The ids of findings have changed. An id now also changes when the finding shows something else. Run
    ``portctl audit`` again before you repair by id.
  - |
    ``portctl audit`` now checks the bindings of offloaded servers, so it can have new findings. Repair or
    acknowledge them.
  - |
    ``portctl reconcile --apply`` now deletes the reserved ports that no record lists, with the result
    ``deleted``. Leave out ``--apply`` if it must change nothing in Neutron. A script must also accept the
    new kind ``UNLISTED_ALLOCATION``, whose result is ``manual``.
  - |
    For a server that has been bound, ``prepare``, ``bind`` and ``reschedule`` now fail with
    ``SERVER_CONFLICT`` while one of its ports is ``ACTIVE``. Stop the guest first, or move the server. If
    your Neutron backend reports each bound port as ``ACTIVE``, use a move in place of ``reschedule``.
  - |
    After the ledger was restored or lost, two calls can ask for a fact. The move of a server that has no
    allocation fails with ``INVALID_REQUEST``, until you give its ``resources``. The ``release`` of an
    unknown server that has an allocation and no port fails with ``UNDECIDED``, until you give a
    ``Sighting`` that names its project, or ``portctl release --project``.
  - |
    With nova-network, a debt from before an outage or a restore is no longer paid by itself. Release each
    undecided server that does not run.
  - |
    ``portctl db purge`` keeps the history of a server of Nova's until its ports are released. Allow for a
    larger ledger.
  - |
    If you have copied the manual's example for a caller with its own scheduler, copy it again. It called
    ``release`` after a failure, so a repeat could delete a running server's ports.
fixes:
  - |
    A user's port is no longer deleted with a server whose build failed while Neutron was away, or whose
    bind arrived late.
  - |
    ``portctl repair`` no longer takes a running guest's port or allocation when Nova's database names the
    wrong host.
  - |
    An address that a user adds to a port during a boot is no longer removed.
  - |
    A lapsed hold no longer deletes a port that is ``ACTIVE``.
  - |
    After a restore of the ledger, a finished move is no longer reverted, and an old debt no longer drops
    the allocation of a new server that has the same id.
  - |
    ``portctl repair`` no longer guesses which device a missing vGPU allocation was on.
