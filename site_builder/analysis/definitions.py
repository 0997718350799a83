"""Telling whether two records were measured against the same code."""


class Definitions:
    """Gives one id to each definition of an operation or a baseline.

    A record names a definition by a digest, in which names count and captured arrays do not. It
    may also have a fingerprint, in which values count and names do not, and then that decides. The
    id is the digest with which the fingerprint was first seen, so that a history and a table's
    anchor go on from the records that have a digest alone.
    """

    def __init__(self) -> None:
        self._by_fingerprint: dict[str, str] = {}
        self._by_digest: dict[str, str] = {}

    def id_of(self, digest: str, fingerprint: str) -> str:
        if not fingerprint:
            return self._by_digest.get(digest, digest)
        if fingerprint not in self._by_fingerprint:
            values_changed = digest in self._by_digest
            self._by_fingerprint[fingerprint] = fingerprint if values_changed else digest
        self._by_digest.setdefault(digest, self._by_fingerprint[fingerprint])
        return self._by_fingerprint[fingerprint]
