---
features:
  - |
    The new section ``[rollout]`` chooses the servers that use the service, by project, by network or
    by a share of all requests. With ``observe``, the service only records what it would have done, and
    ``portctl report`` compares that with what stock Nova did. Workers read the section on SIGHUP.
fixes:
  - |
    With several cells, the servers of a multi-create that do not fit into one cell's segments go to
    other cells. A cell whose database does not answer no longer stops the sweep in the others. A cell's
    conductor no longer waits a minute for a scheduler that is not on its bus.
  - |
    With OVN, the metadata port is no longer taken for a DHCP server. Workers list the agents
    regularly, because Neutron notices a crashed ``ovn-controller`` only then.
  - |
    If a boot fails because a policy forbids its network, the server's fault now says so.
