"""The drop-ins for nova-conductor and nova-compute. The port service makes all port decisions.

main                    the two commands, which run stock Nova if the check at start fails
internals               every private name and literal of Nova's that we use, and that check
conductor, compute,     the subclasses of Nova's classes, with thin overrides
task_manager, rpc_clients
decisions/, verdicts    what to do, as pure functions that need no Nova
the others              the steps that the overrides call
"""
