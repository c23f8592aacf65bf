# Put this file in /etc/openstack_deploy/, and run Nova's playbook. If you have set one of these
# variables already, merge the values. To go back, remove the file and run the playbook again.
nova_user_pip_packages:
  - "port-orchestrator @ git+URL"
nova_conductor_init_overrides:
  Service:
    ExecStart: "{{ nova_bin }}/port-nova-conductor"
    TimeoutStopSec: 200 # Longer than Nova's graceful_shutdown_timeout.
nova_compute_init_overrides:
  Service:
    ExecStart: "{{ nova_bin }}/port-nova-compute"
    TimeoutStopSec: 200
nova_nova_conf_overrides:
  port_orchestrator:
    stage: auto
