- name: Restart Nova's service
  ansible.builtin.systemd_service:
    name: "{{ port_orchestrator_unit }}"
    state: restarted
    daemon_reload: true
