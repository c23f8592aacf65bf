---
features:
  - |
    The drop-ins now run in Nova 29 to 34 (OpenStack 2024.1 to 2026.2). The
    package installs under each release's upper constraints, on Python 3.10 to
    3.13. The installation guide says how each release was tested.
upgrade:
  - |
    With OVN, workers now make Neutron check its controllers, so that no port is
    bound to one that has crashed. Read "OVN" in the installation guide first.
    ``[conductor] check_ovn_controllers = false`` turns the checks off.
  - |
    In Nova 29 to 33, the drop-ins used to run stock Nova's code. They now call
    the service. To keep stock Nova's path, set ``[upgrade] stage = compute``.
  - |
    ``port-conductor`` and ``portctl`` need SQLAlchemy 2, which the new extra
    ``service`` installs. With Nova 29, give them an environment of their own.
  - |
    ``[database] connection_parameters``, ``mysql_wsrep_sync_wait``,
    ``connection_debug`` and ``connection_trace`` now have their effect. Before,
    they were ignored, so check any value that you have set.
  - |
    A service that uses the account of ``[neutron]`` now also uses its
    ``valid_interfaces``, unless its own section sets that option.
fixes:
  - |
    A multi-create with ``auto`` now asks Neutron for the project's network once.
    Before, every server asked at the same time, which was slow.
  - |
    With several cells, a server now goes to another cell if the hosts that the
    scheduler chose have no live agent, or no address left for it.
  - |
    Workers now start, and callers reach them, when only one side uses quorum or
    durable queues.
  - |
    A TLS certificate that is not trusted now gives ``MISCONFIGURED`` and names
    the cause. Before, the service "could not be reached".
  - |
    An operation now waits for as long as a ``Retry-After`` header asks. If that
    is past its deadline, it fails at once.
  - |
    When the service picks the host, it now leaves out disabled computes. A
    caller can still name one.
