# Nova's functional tests that pass on stock Nova and fail on us.
#
# fault: the test shows a fault of ours.
# mock: the test mocks a call that we have moved, or expects what that call did in its old place.

- kind: fault
  reason: >-
    If Neutron lacks the extension port-resource-request-groups, Nova expects `allocation` in a
    port's binding profile to be one provider's id. We write a map from the request group to the
    provider. Nova then crashes when it detaches the port.
  tests:
    - test_servers_resource_request.CrossCellResizeWithQoSPort.test_cross_cell_migrate_server_with_qos_ports
    - test_servers_resource_request.LiveMigrateAbortWithPortResourceRequestTest.test_live_migrate_with_qos_port_abort_migration
    - test_servers_resource_request.NonAdminPortResourceRequestTests.test_boot_server_with_two_ports_one_having_resource_request
    - test_servers_resource_request.NonAdminPortResourceRequestTests.test_delete_bound_port_in_neutron_with_resource_request
    - test_servers_resource_request.NonAdminPortResourceRequestTests.test_interface_detach_with_port_with_bandwidth_request
    - test_servers_resource_request.NonAdminPortResourceRequestTests.test_one_ovs_one_sriov_port
    - test_servers_resource_request.NonAdminPortResourceRequestTests.test_sriov_macvtap_port_with_resource_request
    - test_servers_resource_request.NonAdminPortResourceRequestTests.test_two_sriov_ports_one_with_request_two_available_pfs
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_evacuate_with_qos_port
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_evacuate_with_qos_port_fails_recover_source_compute
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_evacuate_with_qos_port_pci_update_fail
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_evacuate_with_target_host_with_qos_port
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_live_migrate_with_qos_port
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_live_migrate_with_qos_port_pci_update_fails
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_live_migrate_with_qos_port_reschedule_fails
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_live_migrate_with_qos_port_reschedule_success
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_live_migrate_with_qos_port_with_target_host
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_migrate_revert_with_qos_ports
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_migrate_server_with_qos_port_pci_update_fail_not_reschedule
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_migrate_server_with_qos_port_reschedule_failure
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_migrate_server_with_qos_port_reschedule_success
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_migrate_server_with_qos_ports
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_resize_revert_with_qos_ports
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_resize_server_with_qos_port_reschedule_failure
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_resize_server_with_qos_port_reschedule_success
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_resize_server_with_qos_ports
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_unshelve_not_offloaded_server_with_port_resource_request
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_unshelve_offloaded_server_with_qos_port
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_unshelve_offloaded_server_with_qos_port_fails_due_to_neutron
    - test_servers_resource_request.NonAdminServerMoveWithPortResourceRequestTests.test_unshelve_offloaded_server_with_qos_port_pci_update_fails
    - test_servers_resource_request.PortResourceRequestBasedSchedulingTest.test_boot_server_with_two_ports_one_having_resource_request
    - test_servers_resource_request.PortResourceRequestBasedSchedulingTest.test_delete_bound_port_in_neutron_with_resource_request
    - test_servers_resource_request.PortResourceRequestBasedSchedulingTest.test_interface_detach_with_port_with_bandwidth_request
    - test_servers_resource_request.PortResourceRequestBasedSchedulingTest.test_one_ovs_one_sriov_port
    - test_servers_resource_request.PortResourceRequestBasedSchedulingTest.test_sriov_macvtap_port_with_resource_request
    - test_servers_resource_request.PortResourceRequestBasedSchedulingTest.test_two_sriov_ports_one_with_request_two_available_pfs
    - test_servers_resource_request.PortResourceRequestReSchedulingTest.test_boot_reschedule_success
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_evacuate_with_qos_port
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_evacuate_with_qos_port_fails_recover_source_compute
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_evacuate_with_qos_port_pci_update_fail
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_evacuate_with_target_host_with_qos_port
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_live_migrate_with_qos_port
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_live_migrate_with_qos_port_pci_update_fails
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_live_migrate_with_qos_port_reschedule_fails
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_live_migrate_with_qos_port_reschedule_success
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_live_migrate_with_qos_port_with_target_host
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_migrate_revert_with_qos_ports
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_migrate_server_with_qos_port_pci_update_fail_not_reschedule
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_migrate_server_with_qos_port_reschedule_failure
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_migrate_server_with_qos_port_reschedule_success
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_migrate_server_with_qos_ports
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_resize_revert_with_qos_ports
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_resize_server_with_qos_port_reschedule_failure
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_resize_server_with_qos_port_reschedule_success
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_resize_server_with_qos_ports
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_unshelve_not_offloaded_server_with_port_resource_request
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_unshelve_offloaded_server_with_qos_port
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_unshelve_offloaded_server_with_qos_port_fails_due_to_neutron
    - test_servers_resource_request.ServerMoveWithPortResourceRequestTest.test_unshelve_offloaded_server_with_qos_port_pci_update_fails

- kind: fault
  reason: >-
    We give the scheduler a request spec with an empty requested destination, even if the ports have
    no constraints. The scheduler's notifications then carry that object, where stock Nova's have
    null. Each test stops at its first boot, so other differences may follow.
  tests:
    - notification_sample_tests.test_compute_task.TestComputeTaskNotificationSample.test_migrate_fault
    - notification_sample_tests.test_compute_task.TestComputeTaskNotificationSample.test_rebuild_fault
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_create_delete_server
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_create_delete_server_with_instance_update
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_delete_server_while_compute_is_down
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_instance_action
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_instance_exists
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_rebuild_server
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_rebuild_server_exc
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_rebuild_server_with_trusted_cert
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_resize_confirm_server
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_resize_server_error_and_reschedule_was_failed
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_resize_server_error_but_reschedule_was_success
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_volume_swap_server
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_volume_swap_server_with_error
    - notification_sample_tests.test_instance.TestInstanceNotificationSampleWithMultipleCompute.test_multiple_compute_actions
    - notification_sample_tests.test_volume.TestVolumeUsageNotificationSample.test_instance_poll_volume_usage
    - notification_sample_tests.test_volume.TestVolumeUsageNotificationSample.test_volume_usage_with_detaching_volume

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
    - test_servers_resource_request.ServerMoveWithMultiGroupResourceRequestBasedSchedulingTest.test_evacuate_with_qos_port_pci_update_fail
    - test_servers_resource_request.ServerMoveWithMultiGroupResourceRequestBasedSchedulingTest.test_migrate_server_with_qos_port_pci_update_fail_not_reschedule
    - test_servers_resource_request.ServerMoveWithMultiGroupResourceRequestBasedSchedulingTest.test_unshelve_offloaded_server_with_qos_port_pci_update_fails

- kind: fault
  reason: >-
    We store the PCI request for a live migration's target before the migration has succeeded. If it
    fails, the request still names the target's device.
  tests:
    - test_servers_resource_request.NonAdminServerMoveWithMultiGroupResReqTests.test_live_migrate_with_qos_port_reschedule_fails
    - test_servers_resource_request.ServerMoveWithMultiGroupResourceRequestBasedSchedulingTest.test_live_migrate_with_qos_port_reschedule_fails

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

- kind: fault
  reason: >-
    The test expects the MAC address that the mocked port create would choose. We choose the address
    ourselves, and send it with the create.
  tests:
    - api_sample_tests.test_rescue.RescueJsonTest.test_server_rescue(v2)
    - api_sample_tests.test_rescue.RescueJsonTest.test_server_rescue(v2_1)
    - api_sample_tests.test_rescue.RescueJsonTest.test_server_rescue(v2_1_noproject_id)
    - api_sample_tests.test_rescue.RescueJsonTest.test_server_rescue_with_image_ref_specified(v2)
    - api_sample_tests.test_rescue.RescueJsonTest.test_server_rescue_with_image_ref_specified(v2_1)
    - api_sample_tests.test_rescue.RescueJsonTest.test_server_rescue_with_image_ref_specified(v2_1_noproject_id)
    - api_sample_tests.test_rescue.RescueJsonTest.test_server_unrescue(v2)
    - api_sample_tests.test_rescue.RescueJsonTest.test_server_unrescue(v2_1)
    - api_sample_tests.test_rescue.RescueJsonTest.test_server_unrescue(v2_1_noproject_id)
    - api_sample_tests.test_rescue.Rescuev287JsonTest.test_server_rescue(v2_87)
    - api_sample_tests.test_rescue.Rescuev287JsonTest.test_server_rescue_with_image_ref_specified(v2_87)
    - api_sample_tests.test_rescue.Rescuev287JsonTest.test_server_unrescue(v2_87)
    - api_sample_tests.test_server_tags.ServerTagsJsonTest.test_server_tags_list_with_details_information(v2_26)
    - api_sample_tests.test_server_tags.ServerTagsJsonTest.test_server_tags_show_with_details_information(v2_26)
    - api_sample_tests.test_servers.ServerSampleJson298Test.test_server_rebuild(v2_98)
    - api_sample_tests.test_servers.ServerSampleJson298Test.test_servers_details(v2_98)
    - api_sample_tests.test_servers.ServerSampleJson298Test.test_servers_get(v2_98)
    - api_sample_tests.test_servers.ServerSampleJson298Test.test_update_server(v2_98)
    - api_sample_tests.test_servers.ServersSampleJson2100Test.test_server_rebuild(v2_100)
    - api_sample_tests.test_servers.ServersSampleJson2100Test.test_servers_details(v2_100)
    - api_sample_tests.test_servers.ServersSampleJson2100Test.test_servers_get(v2_100)
    - api_sample_tests.test_servers.ServersSampleJson2100Test.test_update_server(v2_100)
    - api_sample_tests.test_servers.ServersSampleJson216Test.test_servers_details(v2_16)
    - api_sample_tests.test_servers.ServersSampleJson216Test.test_servers_get(v2_16)
    - api_sample_tests.test_servers.ServersSampleJson219Test.test_servers_details(v2_19)
    - api_sample_tests.test_servers.ServersSampleJson219Test.test_servers_get(v2_19)
    - api_sample_tests.test_servers.ServersSampleJson23Test.test_servers_details(v2_3)
    - api_sample_tests.test_servers.ServersSampleJson23Test.test_servers_get(v2_3)
    - api_sample_tests.test_servers.ServersSampleJson247Test.test_servers_details(v2_47)
    - api_sample_tests.test_servers.ServersSampleJson247Test.test_servers_get(v2_47)
    - api_sample_tests.test_servers.ServersSampleJson252Test.test_servers_details(v2_52)
    - api_sample_tests.test_servers.ServersSampleJson252Test.test_servers_get(v2_52)
    - api_sample_tests.test_servers.ServersSampleJson263Test.test_server_get(v2_63)
    - api_sample_tests.test_servers.ServersSampleJson263Test.test_servers_details(v2_63)
    - api_sample_tests.test_servers.ServersSampleJson266Test.test_get_servers_detail_with_changes_before(v2_66)
    - api_sample_tests.test_servers.ServersSampleJson271Test.test_servers_get_with_server_group(v2_71)
    - api_sample_tests.test_servers.ServersSampleJson273Test.test_server_get_with_locked_reason(v2_73)
    - api_sample_tests.test_servers.ServersSampleJson273Test.test_servers_details_with_locked_reason(v2_73)
    - api_sample_tests.test_servers.ServersSampleJson290Test.test_servers_details(v2_90)
    - api_sample_tests.test_servers.ServersSampleJson290Test.test_servers_get(v2_90)
    - api_sample_tests.test_servers.ServersSampleJson294Test.test_servers_details(v2_94)
    - api_sample_tests.test_servers.ServersSampleJson294Test.test_servers_get(v2_94)
    - api_sample_tests.test_servers.ServersSampleJson296Test.test_server_rebuild(v2_96)
    - api_sample_tests.test_servers.ServersSampleJson296Test.test_servers_details(v2_96)
    - api_sample_tests.test_servers.ServersSampleJson296Test.test_servers_get(v2_96)
    - api_sample_tests.test_servers.ServersSampleJson296Test.test_update_server(v2_96)
    - api_sample_tests.test_servers.ServersSampleJson29Test.test_servers_details(v2_9)
    - api_sample_tests.test_servers.ServersSampleJson29Test.test_servers_get(v2_9)
    - api_sample_tests.test_servers.ServersSampleJsonTest.test_servers_details(v2)
    - api_sample_tests.test_servers.ServersSampleJsonTest.test_servers_details(v2_1)
    - api_sample_tests.test_servers.ServersSampleJsonTest.test_servers_details(v2_1_noproject_id)
    - api_sample_tests.test_servers.ServersSampleJsonTest.test_servers_get(v2)
    - api_sample_tests.test_servers.ServersSampleJsonTest.test_servers_get(v2_1)
    - api_sample_tests.test_servers.ServersSampleJsonTest.test_servers_get(v2_1_noproject_id)
    - api_sample_tests.test_servers.ServersUpdateSampleJson2104Test.test_update_server(v2_104)
    - api_sample_tests.test_servers.ServersUpdateSampleJson275Test.test_server_rebuild(v2_75)
    - api_sample_tests.test_servers.ServersUpdateSampleJson275Test.test_update_server(v2_75)
    - api_sample_tests.test_servers.ServersUpdateSampleJson290Test.test_server_rebuild(v2_90)
    - api_sample_tests.test_servers.ServersUpdateSampleJson290Test.test_update_server(v2_90)
    - api_sample_tests.test_servers.ServersUpdateSampleJson294Test.test_server_rebuild(v2_94)
    - api_sample_tests.test_servers.ServersUpdateSampleJson294Test.test_update_server(v2_94)
    - libvirt.test_pci_sriov_servers.SRIOVServersTest.test_get_server_diagnostics_server_with_VF

- kind: mock
  reason: >-
    The test makes the compute's step that creates ports fail, and expects a notification without
    addresses. Our conductor has created the ports by then.
  tests:
    - notification_sample_tests.test_instance.TestInstanceNotificationSample.test_create_server_error

- kind: mock
  reason: >-
    The test mocks the conductor's rebuild_instance, and expects the instance as a keyword. Our
    override gets the call first, and passes the instance on by position.
  tests:
    - api_sample_tests.test_evacuate.EvacuateJsonTest.test_server_evacuate(v2)
    - api_sample_tests.test_evacuate.EvacuateJsonTest.test_server_evacuate(v2_1)
    - api_sample_tests.test_evacuate.EvacuateJsonTest.test_server_evacuate(v2_1_noproject_id)
    - api_sample_tests.test_evacuate.EvacuateJsonTest.test_server_evacuate_find_host(v2)
    - api_sample_tests.test_evacuate.EvacuateJsonTest.test_server_evacuate_find_host(v2_1)
    - api_sample_tests.test_evacuate.EvacuateJsonTest.test_server_evacuate_find_host(v2_1_noproject_id)
    - api_sample_tests.test_evacuate.EvacuateJsonTestV214.test_server_evacuate(v2_14)
    - api_sample_tests.test_evacuate.EvacuateJsonTestV214.test_server_evacuate_find_host(v2_14)
    - api_sample_tests.test_evacuate.EvacuateJsonTestV229.test_server_evacuate(v2_29)
    - api_sample_tests.test_evacuate.EvacuateJsonTestV229.test_server_evacuate_find_host(v2_29)
    - api_sample_tests.test_evacuate.EvacuateJsonTestV229.test_server_evacuate_with_force(v2_29)
    - api_sample_tests.test_evacuate.EvacuateJsonTestV268.test_server_evacuate(v2_68)
    - api_sample_tests.test_evacuate.EvacuateJsonTestV268.test_server_evacuate_find_host(v2_68)
    - api_sample_tests.test_evacuate.EvacuateJsonTestV295.test_server_evacuate(v2_95)
    - api_sample_tests.test_evacuate.EvacuateJsonTestV295.test_server_evacuate_find_host(v2_95)
