"""A Jupyter notebook runs as one `Cell`, whose code is that of all its code cells."""

import re
from collections.abc import Sequence

JUPYTER_SUFFIX = ".ipynb"
OUTPUTS_FOLDER = "jupyter/"
"""Among a run's artifacts."""
OUTPUTS = f"{OUTPUTS_FOLDER}outputs.jsonl"
MARKER = r"(?m)^# %% code cell [0-9]+\n"


def join_code_cells(sources: Sequence[str]) -> str:
    return "\n".join(f"# %% code cell {n}\n{source}\n" for n, source in enumerate(sources, 1))


def split_code_cells(code: str) -> list[str]:
    return [source.rstrip("\n") for source in re.split(MARKER, code)[1:]]
