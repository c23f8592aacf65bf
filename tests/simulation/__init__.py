"""The real flows, runner, recovery and SQL store, on the doubles, under faults drawn from a seed.

    python -m tests.simulation --operations 100000 [--jobs N]
    python -m tests.simulation --seed 17        # Replay one episode, and print all that happened.

A seed is one episode: a small, crowded cloud in which callers take servers through their lives on
several workers while things go wrong. Then the faults stop, and all must come right unaided.

    scheduler   virtual time; every thread is a greenlet, so a seed gives one interleaving
    faults      what goes wrong with each call, transaction and message
    disasters   a ledger that is old or empty, wrong clocks, all workers down
    workers     runners that can freeze and die, and the RPC between them and the callers
    scene       the hosts and networks, and the users who interfere
    callers     the lives of servers
    oracle      the invariants, judged by what callers were told and what the services hold
    episode     puts these together
"""
