"""Find where Nova, Neutron and Placement disagree, and repair it.

`reading` gathers one `Case` for each server. Each module that `kinds` lists has `find`, which
judges a case, and `repair`, which makes one write. `search` and `repairs` drive them.
`reconciling` compares the ledger itself with the cloud.
"""
