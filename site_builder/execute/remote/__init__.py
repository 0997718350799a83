"""Running jobs on other machines. `--via` and Ray each give a shell there, and nothing more.

here                                 there
node, payload                   ──►  `sh`, then boot, which installs our code
channels                        ◄─►  channels, with a worker on each
executor, exchange, wire        ◄─►  wire, worker, and a `LocalExecutor`
"""

import datetime
import hashlib
import sys
import typing


def _file_digest(file: typing.IO[bytes], algorithm: str) -> object:
    digest = hashlib.new(algorithm)
    while piece := file.read(1 << 20):
        digest.update(piece)
    return digest


# The worker's modules use these of Python 3.11, and many GPU machines have 3.10.
if sys.version_info < (3, 11):
    datetime.UTC, typing.Self, hashlib.file_digest = datetime.timezone.utc, typing.Any, _file_digest
