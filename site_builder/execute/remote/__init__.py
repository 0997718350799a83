"""Running jobs on other machines. `--via` and Ray each give a shell there, and nothing more.

here                                 there
node, payload                   ──►  `sh`, then boot, which installs our code
channels                        ◄─►  channels, with a worker on each
executor, pool, exchange, wire  ◄─►  wire, worker, and a `LocalExecutor`
"""
