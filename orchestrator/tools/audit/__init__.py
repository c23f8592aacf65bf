"""Find where Nova, Neutron and Placement disagree, and repair it.

`reading` builds one `Case` for each server. `kinds` lists one module for each kind of finding. Its
`find` checks a case, and its `repair` makes one write. `search` and `repairs` call those functions.
`reconciling` compares the ledger itself with the cloud.
"""
