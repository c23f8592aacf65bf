"""The drop-in's own boot sequence, sweep and `repair`, against a Nova that is kept in memory.

    database    Nova's rows, and the queries and objects through which the drop-in reaches them
    stock       what Nova's own conductor, scheduler, computes and API do
    conductors  processes that run our `ComputeTaskManager` and sweep, and can freeze and die
    users       the lives of servers, an operator who repairs, and a database that falls behind
    episode     puts these together, and replaces each place where the drop-in calls Nova
    bugs        the bugs to plant

It needs Nova to be installed, because the drop-in's modules import it.
"""
