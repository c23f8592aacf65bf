eval "$(portctl sandbox up -f shell -c config_file -c clouds_yaml -c project_id)"
ctl() { portctl --config-file "$config_file" "$@"; }
os() {  # With env -i, an openrc that you have sourced cannot lead to another cloud.
    env -i HOME="$HOME" PATH="$PATH" OS_CLIENT_CONFIG_FILE="$clouds_yaml" openstack --os-cloud demo "$@"
}

# A server of Nova's.
os server create --flavor small --image tiny --network routed --wait db
ctl explain db
ctl capacity

# The same lifecycle without Nova, as another service would use it.
routed=$(os network show routed -f value -c id)
ctl allocate web --project "$project_id" --nic net-id="$routed" --resource VCPU=2 --host a1 --host b1
ctl reschedule web        # the same port, with an address in the other rack
ctl move web --live       # to b2, the only other host where that address is routed
ctl release web

portctl sandbox down
