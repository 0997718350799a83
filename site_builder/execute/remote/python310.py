"""What the worker's modules use of Python 3.11, for the many GPU machines that have 3.10."""

import datetime
import hashlib
import sys
import typing


def _file_digest(file: typing.IO[bytes], algorithm: str) -> object:
    digest = hashlib.new(algorithm)
    while piece := file.read(1 << 20):
        digest.update(piece)
    return digest


if sys.version_info < (3, 11):
    datetime.UTC, typing.Self, hashlib.file_digest = datetime.timezone.utc, typing.Any, _file_digest
