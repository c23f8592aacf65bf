# Nova's functional tests that pass on stock Nova and fail on us.
#
# fault: the test shows a fault of ours.
# mock: the test mocks a call that we have moved, or expects what that call did in its old place.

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
