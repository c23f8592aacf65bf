"""The ledger of servers, the journal of operations, and their leases, in SQL."""
