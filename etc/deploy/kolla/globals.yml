# Put this file in /etc/kolla/globals.d/, and run `kolla-ansible deploy --tags nova`. TAG is that of
# the images which you built with template-overrides.j2. To go back, remove the file.
# Our options go in the section [port_orchestrator] of /etc/kolla/config/nova.conf.
nova_conductor_tag: TAG
nova_super_conductor_tag: TAG
nova_compute_tag: TAG
