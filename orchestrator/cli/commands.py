"""The list of commands. A command's module is imported only to run it or to show its help."""

GROUPS = {
    "Answer a ticket": {
        "explain": ("explain:Explain", "Say what is wrong with a server, and how to fix it"),
        "history": ("history:History", "List every step taken for a server or a port"),
    },
    "Plan, and empty hosts": {
        "capacity": ("capacity:Capacity", "Count the free addresses of each segment or subnet"),
        "subnet holders": ("subnets:Holders", "List who holds the addresses of a subnet"),
        "check-segment": ("check_segment:CheckSegment", "Check that a new segment is ready"),
        "drain": ("drain:Drain", "Move the servers off hosts, a segment or a subnet"),
        "drain-plan": ("drain_plan:DrainPlan", "Show which servers can leave a host, and where to"),
    },
    "Find and repair leaks": {
        "audit": ("audit:Audit", "Find where Nova, Neutron and Placement disagree"),
        "repair": ("repair:Repair", "Plan or apply repairs for the findings of an audit"),
        "publish-audit": (
            "publish_audit:PublishAudit",
            "Audit the cloud, for the workers' metrics",
        ),
    },
    "Roll out and upgrade": {
        "status": ("status:Show", "List the drop-ins and workers, and check that all is well"),
        "report": ("report:Show", "Compare the service with stock Nova, on the observed boots"),
        "upgrade check": (
            "upgrade:Check",
            "Show the upgrade stage, and what prevents a higher one",
        ),
    },
    "Run the service and its ledger": {
        "operation list": ("operations:List", "List recent operations"),
        "operation show": ("operations:Show", "Show an operation and its steps"),
        "operation cancel": ("operations:Cancel", "Stop a running operation and revert its work"),
        "cleanup pause": ("cleanup:Pause", "Stop background clean-up on every worker"),
        "cleanup resume": ("cleanup:Resume", "Restart background clean-up"),
        "cleanup status": ("cleanup:Status", "Show whether clean-up is paused, and why"),
        "recover": ("recover:Recover", "Finish interrupted operations and retry clean-up, once"),
        "reconcile": ("reconcile:Reconcile", "Update a restored ledger to match the cloud"),
        "db sync": ("db:Sync", "Create the ledger, or migrate it to this release"),
        "db purge": ("db:Purge", "Delete old history from the ledger"),
    },
    "Manage servers that are not Nova's": {
        "allocate": ("lifecycle:Allocate", "Get ports for a server, pick a host and bind them"),
        "reschedule": ("lifecycle:Reschedule", "Bind a server's ports on another host"),
        "release": ("lifecycle:Release", "Release a server's ports and its allocation"),
        "move": ("move:Move", "Migrate, resize, evacuate, shelve or unshelve a server"),
        "attach": ("attachments:Attach", "Add one NIC to a server"),
        "detach": ("attachments:Detach", "Remove one NIC from a server"),
        "show": ("servers:Show", "Show a server, with its ports as Neutron has them"),
        "list": ("servers:List", "List the servers of the service's callers"),
    },
    "Try it": {
        "demo": ("sandbox:Demo", "Compare stock Nova with the drop-ins, on a temporary sandbox"),
        "sandbox up": ("sandbox:Up", "Start a local OpenStack with the drop-ins, for experiments"),
        "sandbox down": ("sandbox:Down", "Stop the sandbox and remove its files"),
    },
}
"""By job, each command's class under `orchestrator.cli`, and its line in `portctl --help`."""

COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
