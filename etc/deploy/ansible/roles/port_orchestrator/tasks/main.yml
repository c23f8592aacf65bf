- name: Run the drop-in
  when: port_orchestrator_state == "upgraded"
  notify: Restart Nova's service
  block:
    - name: Check that the environment has Nova
      ansible.builtin.command:
        argv: ["{{ port_orchestrator_virtualenv }}/bin/python", -m, pip, show, nova]
      changed_when: false
      check_mode: false

    - name: Install the package
      ansible.builtin.pip:
        name: ["{{ port_orchestrator_package }}"]
        virtualenv: "{{ port_orchestrator_virtualenv }}"
      environment:
        PIP_CONSTRAINT: "{{ port_orchestrator_constraints }}"

    - name: Write the options
      ansible.builtin.template:
        src: options.conf.j2
        dest: "{{ port_orchestrator_options_file }}"
        mode: "0644"

    - name: Make the directory for the unit's override
      ansible.builtin.file:
        path: "{{ port_orchestrator_unit_directory }}/{{ port_orchestrator_unit }}.d"
        state: directory
        mode: "0755"

    - name: Override the unit's command
      ansible.builtin.template:
        src: unit.conf.j2
        dest: "{{ port_orchestrator_unit_directory }}/{{ port_orchestrator_unit }}.d/port-orchestrator.conf"
        mode: "0644"

- name: Run stock Nova
  when: port_orchestrator_state == "stock"
  notify: Restart Nova's service
  ansible.builtin.file:
    path: "{{ port_orchestrator_unit_directory }}/{{ port_orchestrator_unit }}.d/port-orchestrator.conf"
    state: absent

- name: Restart before the next host
  ansible.builtin.meta: flush_handlers
