eval "$(portctl sandbox up -f shell -c config_file -c project_id)"
routed=$(portctl sandbox up -f json | python3 -c 'import json, sys; print(json.load(sys.stdin)["networks"]["routed"])')
ctl() { portctl --config-file "$config_file" "$@"; }

ctl allocate web --project "$project_id" --nic net-id="$routed" --resource VCPU=2 --host a1 --host b1
ctl reschedule web        # the same port, with an address in the other rack
ctl move web --live       # to b2, the only other host where that address is routed
ctl explain web
ctl release web

portctl sandbox down
