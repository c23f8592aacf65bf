#!/bin/bash
# Usage: ledger.sh backup FILE | ledger.sh restore FILE
set -euo pipefail

: "${CONFIG:=/etc/port-orchestrator/port-orchestrator.conf}"
: "${DATABASE:=port_orchestrator}"
: "${MARIADB_OPTIONS:=}"
# These two must reach every host that runs a worker.
: "${STOP_WORKERS:=systemctl stop port-conductor}"
: "${START_WORKERS:=systemctl start port-conductor}"

ctl() { portctl --config-file "$CONFIG" "$@"; }

backup() {
    mariadb-dump $MARIADB_OPTIONS --single-transaction --add-drop-database \
        --databases "$DATABASE" >"$1.part"
    mv -- "$1.part" "$1"
}

restore() {
    if ! tail -n 1 -- "$1" | grep -q '^-- Dump completed'; then
        echo "$1 is not a complete dump. Nothing was changed." >&2
        exit 2
    fi
    sh -c "$STOP_WORKERS"
    mariadb $MARIADB_OPTIONS <"$1"
    ctl db sync
    ctl cleanup pause --reason "the ledger is being restored"
    sh -c "$START_WORKERS"
    # If one of these two exits with a finding, the script ends, and clean-up stays paused.
    ctl reconcile --apply
    ctl audit
    ctl cleanup resume
}

case "$#:${1-}" in
2:backup | 2:restore) "$1" "$2" ;;
*)
    echo "Usage: $0 backup FILE | $0 restore FILE" >&2
    exit 2
    ;;
esac
