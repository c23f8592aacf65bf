---
features:
  - |
    A port that we create says so in its description. A release therefore deletes our ports, and hands
    back the user's, even if the ledger has been lost.
upgrade:
  - |
    The token that you give to ``Client.for_request``, or to ``orchestrator.compute.finish``, now creates
    the ports. Before, it was used only for external DNS. Give a valid token of the server's project, or
    of an administrator, to ``prepare``, ``bind``, ``allocate`` and ``attach``. A token that Neutron does
    not accept now fails the call with ``CREDENTIALS_REFUSED``, and a port that its policy refuses fails
    the call with ``NETWORK_FORBIDDEN``, whatever ``Rights`` says.
  - |
    ``Rights.roles`` is no longer checked against Neutron's policy. With a token it is ignored. Without a
    token, ``admin`` and ``service`` may use other projects' networks and addresses as before, and any
    other roles have a member's default rights. If your policy is different, give the user's token.
  - |
    A prepared port now has the server's ``device_id``, and the description
    ``Reserved by port-orchestrator``. For a caller of the service it also has its ``device_owner``. After
    the bind, its description is ``port-orchestrator:SERVER``, and is no longer cleared. Change each
    script that looks for prepared ports by an empty ``device_id`` or by the old description. Do not
    change these descriptions. Ports that were bound before the upgrade get no marker, so keep the
    ledger for them.
  - |
    Neutron chooses each MAC address. If you had set ``[conductor] base_mac``, set ``base_mac`` in
    ``neutron.conf`` to that value. Existing ports keep their addresses. The error ``MAC_IN_USE`` no
    longer occurs.
  - |
    A port that is deleted before its bind is made again with a new MAC address, and so with a new SLAAC
    address. Take each port's id, MAC and addresses from the reply of ``bind``, and not of ``prepare``.
  - |
    If a worker dies before it has created a port, the operation goes on only when its caller repeats the
    call, because the token is not stored. ``Client`` does that by itself. If you send RPC messages in
    another way, repeat the call with the same key. After a ``portctl`` that was killed, run the same
    command again. Otherwise the operation is reverted at its deadline.
  - |
    The service takes a server that is not in its ledger only if its ports have the ``device_owner``
    ``compute:port-orchestrator:CALLER``. To give it ports that your program made by itself, first set
    that owner with ``openstack port set --device-owner``.
  - |
    If a server's id or a move's id is a UUID, the service asks Nova whether it has such a server. If the
    cloud has Nova, its API must therefore answer, and the service's account must be allowed to read
    every project's servers.
security:
  - |
    A member no longer gets a port that Neutron's policy refuses, if the caller gives the user's token.
    Nova always does.
  - |
    A caller can no longer change a port of Nova's or of another service, or the allocation of a server of
    Nova's, by using the id of its device.
fixes:
  - |
    A Neutron that answers slowly is no longer taken for one that has restarted, so its empty answers are
    not asked for twice.
  - |
    If Neutron lacks the extension ``port-resource-request-groups``, ``allocation`` in a port's
    ``binding:profile`` is now the provider's id, as Nova expects. It was a map, and a detach then failed.
