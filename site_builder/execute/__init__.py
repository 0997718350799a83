"""Running jobs: environments, scratch copies, processes, and the executors that host them."""
