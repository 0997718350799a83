"""Running jobs on the nodes of a Ray cluster.

    driver                                         each node
    executor, pool, claim, node, relay_client ──►  relay, a Ray actor ──► worker, one for each job

A node has only Ray. So `relay` and `runtime` travel by value and use the standard library alone;
they install what `worker` needs. A worker runs its job, or plays its match, with a `LocalExecutor`,
as a local build would. `worker` imports this package, which must not import Ray.
"""
