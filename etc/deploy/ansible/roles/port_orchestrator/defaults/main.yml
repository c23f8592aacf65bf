# You must set these two.
# port_orchestrator_package: what pip installs, such as "port-orchestrator @ git+URL"
# port_orchestrator_virtualenv: the environment that has Nova

# The constraints that Nova was installed with, as a path or a URL.
port_orchestrator_constraints: ""
# The arguments that Nova's unit gives its command.
port_orchestrator_arguments: [--config-file, /etc/nova/nova.conf]
# The options of [port_orchestrator], such as {percent: 10}.
port_orchestrator_options: {}

port_orchestrator_unit: "nova-{{ port_orchestrator_service }}.service"
port_orchestrator_unit_directory: /etc/systemd/system
port_orchestrator_options_file: "/etc/nova/port-orchestrator-{{ port_orchestrator_service }}.conf"
port_orchestrator_state: upgraded

# A roll-back runs this on the control node, with an administrator's OS_CLOUD.
port_orchestrator_openstack: openstack
# The time for the conductors to read the cap, and the longest wait for the builds before it.
port_orchestrator_reload_seconds: 30
port_orchestrator_drain_seconds: 1800
