- name: Write the cap
  ansible.builtin.template:
    src: options.conf.j2
    dest: "{{ port_orchestrator_options_file }}"
    mode: "0644"
  vars:
    cap: { stage: compute }

- name: Make the conductor read it
  ansible.builtin.command:
    argv: [systemctl, kill, --kill-who=main, --signal=HUP, "{{ port_orchestrator_unit }}"]
  changed_when: true

- name: Wait for the builds that began before the cap
  run_once: true
  delegate_to: localhost
  become: false
  vars:
    list_builds: [server, list, --all-projects, --status, BUILD, --no-name-lookup, -f, value, -c, ID]
  block:
    - name: Give the conductors time to read the cap
      ansible.builtin.wait_for:
        timeout: "{{ port_orchestrator_reload_seconds }}"

    - name: List the builds
      ansible.builtin.command:
        argv: "{{ [port_orchestrator_openstack] + list_builds }}"
      register: earlier
      changed_when: false

    - name: Wait until they have ended
      ansible.builtin.command:
        argv: "{{ [port_orchestrator_openstack] + list_builds }}"
      register: building
      until: building.rc == 0 and not building.stdout_lines | intersect(earlier.stdout_lines)
      retries: "{{ port_orchestrator_drain_seconds | int // 5 }}"
      delay: 5
      changed_when: false
