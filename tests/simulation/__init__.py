"""The product's real code, on the doubles, under faults drawn from a seed.

    python -m tests.simulation --operations 100000 [--jobs N]
    python -m tests.simulation --seed 17        # Replay one episode, and print all that happened.

A seed is one episode: a small, crowded cloud in which servers go through their lives while things
go wrong. Then the faults stop, and all must come right. An even seed drives the service's workers
and recovery. An odd seed drives the drop-in's boots, its sweep and `repair`.

    scheduler   virtual time; every thread is a greenlet, so a seed gives one interleaving
    processes   what can freeze and die
    faults      what goes wrong with each call, transaction and message
    disasters   a ledger that is old or empty, wrong clocks, all workers down
    workers     the service's runners, and the RPC between them and the callers
    scene       the hosts and networks, and the users who interfere
    callers     the lives of the service's servers
    oracle      the invariants, judged by what callers were told and what the services hold
    stage       what both kinds of episode share
    episode     an episode of the service
    nova/       an episode of Nova; its database and stock Nova's own steps are doubles

The invariants are checked after each write and reply, and when all work has ended. The first is
that no running guest loses a port, an address, a binding or its allocation. Another is that nothing
leaks. CI runs a few seeds, and shows that each bug in the two `bugs` modules is caught.

There are limits. No duplicate of a message outlives a loss of the ledger's commits. After a restore
or a wrong clock, `reconcile` runs and the callers release their ended servers, before the check for
leaks. An allocation that `reconcile` has reported is no leak. For Nova, the sweep alone must free
every port, but `repair` runs before the allocations are checked.
"""
