---
upgrade:
  - |
    An operation now waits for a slow answer of Neutron or Placement until its deadline, and does not
    send the request again after 20 seconds. If you have set ``timeout`` in ``[neutron]`` or
    ``[placement]``, it still limits each request. Remove the option to get the new behaviour.
