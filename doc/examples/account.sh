openstack user create --password "$PASSWORD" port-orchestrator
openstack role add --user port-orchestrator --project service admin
openstack role add --user port-orchestrator --project service service
