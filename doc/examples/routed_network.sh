openstack network create --share --provider-network-type vlan \
    --provider-physical-network rack-a --provider-segment 2016 tenant-routed
first=$(openstack network segment list --network tenant-routed -f value -c ID)
openstack network segment set --name segment-a "$first"
openstack network segment create --network tenant-routed --network-type vlan \
    --physical-network rack-b --segment 2016 segment-b

openstack subnet create --network tenant-routed --network-segment segment-a \
    --subnet-range 198.51.100.0/25 --no-dhcp subnet-a
openstack subnet create --network tenant-routed --network-segment segment-b \
    --subnet-range 198.51.100.128/25 --no-dhcp subnet-b

sleep 5    # Neutron tells Nova and Placement of new segments in the background.
portctl check-segment tenant-routed segment-b
portctl capacity tenant-routed
