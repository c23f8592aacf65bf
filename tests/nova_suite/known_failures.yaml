# Nova's functional tests that pass on stock Nova and fail on us.
#
# fault: the test shows a fault of ours.
# mock: the test mocks a call that we have moved, or expects what that call did in its old place.

- kind: fault
  reason: >-
    We update the PCI request of a move in the conductor, and do not handle an error from that. An
    evacuation stays in REBUILD with claims on both hosts, and a failed unshelve keeps its claim and
    sends no notification. A cold migration ends at once with the server ACTIVE, where stock Nova's
    compute puts it in ERROR.
  tests:
    - test_servers_resource_request.NonAdminServerMoveWithMultiGroupResReqTests.test_evacuate_with_qos_port_pci_update_fail
    - test_servers_resource_request.NonAdminServerMoveWithMultiGroupResReqTests.test_migrate_server_with_qos_port_pci_update_fail_not_reschedule
    - test_servers_resource_request.NonAdminServerMoveWithMultiGroupResReqTests.test_unshelve_offloaded_server_with_qos_port_pci_update_fails
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_evacuate_with_qos_port_pci_update_fail
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_migrate_server_with_qos_port_pci_update_fail_not_reschedule
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_unshelve_offloaded_server_with_qos_port_pci_update_fails
    - test_servers_resource_request.ServerMoveWithMultiGroupResourceRequestBasedSchedulingTest.test_evacuate_with_qos_port_pci_update_fail
    - test_servers_resource_request.ServerMoveWithMultiGroupResourceRequestBasedSchedulingTest.test_migrate_server_with_qos_port_pci_update_fail_not_reschedule
    - test_servers_resource_request.ServerMoveWithMultiGroupResourceRequestBasedSchedulingTest.test_unshelve_offloaded_server_with_qos_port_pci_update_fails
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_evacuate_with_qos_port_pci_update_fail
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_migrate_server_with_qos_port_pci_update_fail_not_reschedule
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_unshelve_offloaded_server_with_qos_port_pci_update_fails

- kind: fault
  reason: >-
    We store the PCI request for a live migration's target before the migration has succeeded. If it
    fails, the request still names the target's device.
  tests:
    - test_servers_resource_request.LiveMigrateAbortWithPortResourceRequestTest.test_live_migrate_with_qos_port_abort_migration
    - test_servers_resource_request.NonAdminServerMoveWithMultiGroupResReqTests.test_live_migrate_with_qos_port_reschedule_fails
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_live_migrate_with_qos_port_reschedule_fails
    - test_servers_resource_request.ServerMoveWithMultiGroupResourceRequestBasedSchedulingTest.test_live_migrate_with_qos_port_reschedule_fails
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_live_migrate_with_qos_port_reschedule_fails

- kind: mock
  reason: >-
    The test makes Nova's lookup of a segment's aggregates fail, in the scheduler's prefilter. We
    read the aggregates ourselves before scheduling, so the server boots.
  tests:
    - test_routed_networks.RoutedNetworkTests.test_boot_with_immediate_port_fails_due_to_config

- kind: mock
  reason: >-
    The test makes the compute's update of a port fail. We bind in the conductor with our own
    client, so the server boots.
  tests:
    - regressions.test_bug_2134375.TestPortErrorDuringCreateServer.test_update_ports_for_instance_fails_delete_all_created_ports

- kind: mock
  reason: >-
    The test mocks the compute's port create to return a port with a resource request, and expects
    stock Nova's refusal. We create the port before scheduling, and serve the request on purpose.
  tests:
    - test_servers_resource_request.NonAdminUnsupportedPortResourceRequestBasedSchedulingTest.test_create_server_with_network_create_port_has_resource_request
    - test_servers_resource_request.UnsupportedPortResourceRequestBasedSchedulingTest.test_create_server_with_network_create_port_has_resource_request

- kind: mock
  reason: >-
    The test makes the compute's step that creates ports fail, and expects a notification without
    addresses. Our conductor has created the ports by then.
  tests:
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_create_server_error

- kind: mock
  reason: >-
    The test expects instance.create.start to list no address, because the compute creates the ports
    after it. Our conductor has created the ports by then.
  tests:
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_create_delete_server
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_create_delete_server_with_instance_update
