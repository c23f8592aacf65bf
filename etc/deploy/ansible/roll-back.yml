# Go back to stock Nova, in the order that loses no build. The package stays installed.
- name: Leave new builds to stock Nova's path
  hosts: nova_conductor
  any_errors_fatal: true
  tasks:
    - name: Cap the stage
      ansible.builtin.include_role: { name: port_orchestrator, tasks_from: cap }
      vars: { port_orchestrator_service: conductor }

- name: Put back the computes
  hosts: nova_compute
  serial: [1, 10%]
  max_fail_percentage: 0
  roles:
    - { role: port_orchestrator, port_orchestrator_service: compute, port_orchestrator_state: stock }

- name: Put back the conductors
  hosts: nova_conductor
  serial: 1
  max_fail_percentage: 0
  roles:
    - { role: port_orchestrator, port_orchestrator_service: conductor, port_orchestrator_state: stock }
