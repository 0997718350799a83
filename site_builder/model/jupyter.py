"""A Jupyter notebook runs as one `Cell`, whose code is that of all its code cells."""

import re
from collections.abc import Sequence

JUPYTER_SUFFIX = ".ipynb"
OUTPUTS_FOLDER = "jupyter/"
"""Among a run's artifacts."""
OUTPUTS = f"{OUTPUTS_FOLDER}outputs.jsonl"
MARKER = r"(?m)^# %% code cell [0-9]+(?: [a-z-]+)*\n"
"""The line above each code cell. It ends with the cell's tags, which can change what a run does."""


def join_code_cells(cells: Sequence[tuple[str, Sequence[str]]]) -> str:
    """Each is its source and its tags."""
    return "\n".join(
        f"# %% code cell {' '.join([str(number), *tags])}\n{source}\n"
        for number, (source, tags) in enumerate(cells, 1)
    )


def split_code_cells(code: str) -> list[tuple[str, Sequence[str]]]:
    pairs = zip(re.split(MARKER, code)[1:], re.findall(MARKER, code), strict=True)
    return [(source.rstrip("\n"), marker.split()[5:]) for source, marker in pairs]
