---
features:
  - |
    ``portctl explain`` ends with why the boot failed, and includes the reason
    that Nova has from its scheduler or compute. It also takes a port, and says
    why the port has no address.
  - |
    ``portctl`` accepts names for Nova's servers, and for ports, networks,
    subnets and projects. It lists the matches of an ambiguous name.
  - |
    ``portctl list`` has the filters ``--host``, ``--project``, ``--state`` and
    ``--debt``. ``portctl operation list`` has ``--failed`` and ``--error``.
  - |
    ``portctl drain-plan`` takes several hosts or ``--segment``. It says how
    each server can move, and prints the ``openstack`` commands.
  - |
    ``portctl`` accepts an ``openrc`` file and ``--os-region-name``. If
    ``clouds.yaml`` has only one cloud, you need not name it.
upgrade:
  - |
    Variables such as ``OS_PASSWORD``, ``OS_INTERFACE`` and ``OS_REGION_NAME`` now
    supply what a cloud of ``clouds.yaml`` leaves open. They never replace what it says.
  - |
    With no configuration, ``portctl list`` and the other commands that read the
    ledger now fail, unless the default ledger has been used. Give them the
    worker's ``--config-file``.
  - |
    ``Client.list_servers`` no longer raises for a damaged record. It returns
    that server with no ports, and with the damage in ``undecided`` and
    ``failure``. Do not conclude that such a server has no ports.
fixes:
  - |
    A damaged record no longer stops ``portctl list``, ``audit`` or
    ``reconcile``.
  - |
    ``drain-plan`` no longer assumes that a host with no network agent reaches
    every segment. ``check-segment`` gives only a warning for one stopped agent
    or OVN controller, and its probe uses ``[conductor] base_mac``.
  - |
    A clean ``audit`` says that it found no problem. ``audit`` and
    ``repair --all`` name the busy servers that they skipped.
  - |
    A binding profile that is too large or too deeply nested, text that is not
    valid Unicode, and a hostname with a letter that is not ASCII are refused
    with ``INVALID_REQUEST``, before any write. An error quotes only a part of a
    long value.
  - |
    ``portctl`` starts on cliff 4.9, and can use the message bus on
    oslo.messaging 17.3 and earlier.
