---
features:
  - |
    ``portctl explain`` begins with a verdict on a server of Nova's, with the cause and the fix. Its history
    has each failed build's reason and each failed action, also after the server is deleted.
  - |
    ``portctl capacity --by-subnet`` counts each subnet, and ``portctl subnet holders`` lists who holds its
    addresses. The new column ``outside`` counts the addresses in use outside the pools.
  - |
    ``portctl audit`` reports a subport whose address is not routed to its parent's host. ``check-segment``
    and ``capacity`` notice a host whose segment mapping an SR-IOV agent has replaced.
upgrade:
  - |
    The rows of ``portctl explain`` now begin with those of the operation ``now``. A program that wants only
    the history must skip them. The last row still says how the boot ended. Its result is ``UNKNOWN`` where
    nothing shows whether a deleted server had failed. For a port, it can be ``PORT_DISABLED``.
  - |
    Tables fit the terminal, or else 120 columns, and may shorten ids. Programs should read ``-f json``,
    ``-f csv`` or ``-f value``, whose fields keep their order.
