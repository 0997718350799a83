"""Pure functions from runs and their records to ranks, histories and verdicts."""

from site_builder.analysis.overview import analyse, run_results
from site_builder.analysis.reproduction import agreement

__all__ = ["agreement", "analyse", "run_results"]
