# Nova's functional tests that pass on stock Nova and fail on us.
#
# fault: the test shows a fault of ours.
# mock: the test mocks a call that we have moved, or expects what that call did in its old place.
# The reason of each mock names the test of ours that holds what Nova's test protects.

- kind: mock
  reason: >-
    The test makes Nova's lookup of a segment's aggregates fail, in the scheduler's prefilter. We
    read the aggregates ourselves before scheduling, so the server boots. See
    tests/cloud/scenarios/test_topology.py::test_an_empty_aggregate_stops_no_boot_and_no_move.
  tests:
    - test_routed_networks.RoutedNetworkTests.test_boot_with_immediate_port_fails_due_to_config

- kind: mock
  reason: >-
    The test makes the compute's update of a port fail. We bind in the conductor with our own
    client, so the server boots. See ours.Gap.test_a_failed_bind_deletes_every_created_port.
  tests:
    - regressions.test_bug_2134375.TestPortErrorDuringCreateServer.test_update_ports_for_instance_fails_delete_all_created_ports
  releases: [34]

- kind: mock
  reason: >-
    The test mocks the compute's port create to return a port with a resource request, and expects
    stock Nova's refusal. We create the port before scheduling, and serve the request on purpose. See
    tests/cloud/acceptance/test_qos.py::test_network_policy_is_honoured.
  tests:
    - test_servers_resource_request.NonAdminUnsupportedPortResourceRequestBasedSchedulingTest.test_create_server_with_network_create_port_has_resource_request
    - test_servers_resource_request.UnsupportedPortResourceRequestBasedSchedulingTest.test_create_server_with_network_create_port_has_resource_request

- kind: mock
  reason: >-
    The test expects stock Nova's refusal to attach a network that has a guarantee, which stock Nova
    could not claim. We claim it. See
    tests/cloud/scenarios/test_attach.py::test_a_guarantee_is_claimed_in_a_rack_that_is_not_the_networks_first.
  tests:
    - test_servers_resource_request.NonAdminUnsupportedPortResourceRequestBasedSchedulingTest.test_interface_attach_with_network_create_port_has_resource_request
    - test_servers_resource_request.UnsupportedPortResourceRequestBasedSchedulingTest.test_interface_attach_with_network_create_port_has_resource_request

- kind: mock
  reason: >-
    The test makes the compute's step that creates ports fail, and expects a notification without
    addresses. Our conductor has created the ports by then. See
    ours.Notifications.test_create_server_error.
  tests:
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_create_server_error

- kind: mock
  reason: >-
    The test expects instance.create.start to list no address, because the compute creates the ports
    after it. Our conductor has created the ports by then. See
    ours.Notifications.test_create_delete_server and
    ours.Notifications.test_create_delete_server_with_instance_update.
  tests:
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_create_delete_server
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_create_delete_server_with_instance_update

- kind: mock
  reason: >-
    The test allows one call of threading.Event.wait in the whole process, and starting a thread of
    ours takes it. Nova 34's version of this test passes.
  tests:
    - libvirt.test_pci_sriov_servers.SRIOVServersTest.test_live_migrate_server_with_neutron
  releases: [31]
