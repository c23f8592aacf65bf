neutron:
  - context_with_global_access
  - get_agent
  - get_network
  - get_network:provider:network_type
  - get_network:provider:physical_network
  - get_network:segments
  - get_network_ip_availability
  - get_policy
  - get_port
  - get_port:binding:host_id
  - get_port:binding:profile
  - get_port:binding:vif_details
  - get_port:binding:vif_type
  - get_port:resource_request
  - get_port_binding
  - get_segment
  - get_subnet
  - get_subnet:segment_id
placement:
  - placement:allocation_candidates:list
  - placement:allocations:list
  - placement:resource_providers:aggregates:list
  - placement:resource_providers:inventories:list
  - placement:resource_providers:list
  - placement:traits:list
nova:
  - os_compute_api:os-extended-server-attributes
  - os_compute_api:os-hypervisors:list-detail
  - os_compute_api:os-migrations:index
  - os_compute_api:os-services:list
  - os_compute_api:servers:allow_all_filters
  - os_compute_api:servers:detail:get_all_tenants
keystone:
  - identity:list_projects
