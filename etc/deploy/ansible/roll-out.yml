# Install the package, and replace the conductors and then the computes, a few at a time.
- name: Replace the conductors
  hosts: nova_conductor
  serial: 1
  max_fail_percentage: 0
  roles:
    - { role: port_orchestrator, port_orchestrator_service: conductor }

- name: Replace the computes
  hosts: nova_compute
  serial: [1, 10%]
  max_fail_percentage: 0
  roles:
    - { role: port_orchestrator, port_orchestrator_service: compute }
