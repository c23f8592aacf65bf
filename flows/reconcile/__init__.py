"""The one reconciler. All that is changed outside a running graph is decided and written here.

    observe   gathers the `Facts` of one server
    plan      is pure. Its table gives `Finding`s, each with an action or a reason to keep
    apply     makes the writes of one finding

The rows of the table find drift with `port_drift`, `allocation_drift` and `record_drift`, and ask
`witnesses` whether they may act. `rounds` runs the three steps for a server of Nova's, and
`operations` for the servers in the service's ledger.
"""
