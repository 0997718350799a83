"""The table of `nvidia-smi` names every user's programs, and is published."""

import re

# The card; its instances; the process's id; its type; its name; its memory.
_ROW = re.compile(
    rb"(\| +\d+ )((?: +(?:N/A|\d+)){1,3} +[CGMO](?:\+[CGM])* +[^\n]{0,400}?)( (?:\d+MiB|N/A) +\|)"
)


def without_processes(text: bytes) -> bytes:
    """Each row keeps only its card and its memory."""
    return _ROW.sub(lambda row: row[1] + b"   a process".ljust(len(row[2])) + row[3], text)
