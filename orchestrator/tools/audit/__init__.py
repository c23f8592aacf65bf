"""What `portctl audit`, `repair` and `reconcile` do with the reconciler of `flows.reconcile`.

`reading` gathers the facts of many servers, with Nova's word from `words` and the ledger's history
from `history`. `search` reports the findings that last, and `repairs` applies them. `review` is the
file in which an operator approves or acknowledges findings. `reconciling` updates the ledger.
"""
