"""A folder to read from, on disk or on a web server."""

import contextlib
import http.client
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote, urljoin, urlsplit

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.support.files import below, is_safe_name

_TIMEOUT_SECONDS = 60
_CHUNK = limits.MB
_CHECK_ADDRESS = "Check the address."


class Missing(SourceError):
    """The place was reached, and has no such file."""


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    @property
    def name(self) -> str:
        """What may be stored and published about the place: it holds no local folder."""
        return self._path.resolve().name

    def shown(self, name: str) -> str:
        return str(self._path / name)

    def parent(self) -> "Folder":
        return Folder(Path(os.path.normpath(self._path / "..")))

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        path, shown = below(self._path, name), self.shown(name)
        try:
            # Opening a pipe or a device would wait for ever.
            if not path.is_file():
                raise Missing(shown, "There is no such file.", "Check the path.")
            if not path.resolve().is_relative_to(self._path.resolve()):
                raise SourceError(shown, "It is a link out of its folder.", "Copy the file there.")
            with path.open("rb") as file:
                yield file
        except OSError as error:
            remedy = "Check that you may read it."
            raise SourceError(shown, f"It cannot be read: {error.strerror}.", remedy) from None


class WebFolder:
    def __init__(self, url: str) -> None:
        self.name = url

    def shown(self, name: str) -> str:
        return self.name + quote(name)

    def parent(self) -> "WebFolder":
        return WebFolder(urljoin(self.name, "../"))

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        url = self.shown(name)
        if not is_safe_name(name):
            raise SourceError(url, "This name leads outside the site.", "It was refused.")
        try:
            with _opener().open(url, timeout=_TIMEOUT_SECONDS) as response:
                yield response
        except urllib.error.HTTPError as error:
            error.close()
            # Object stores answer 403 for a missing file where listing is not allowed.
            kind = Missing if error.code in (403, 404, 410) else SourceError
            message = f"The server answered {error.code} {error.reason}."
            raise kind(url, message, _CHECK_ADDRESS) from None
        except (OSError, http.client.HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            remedy = "Check the address and the network."
            raise SourceError(url, f"It cannot be fetched: {cause}.", remedy) from None


Location = Folder | WebFolder


def _opener() -> urllib.request.OpenerDirector:
    """Without urllib's FTP and file handlers, so that a redirect leads only to the web."""
    opener = urllib.request.OpenerDirector()
    opener.addheaders = [("User-Agent", "site-builder")]
    for handler in (
        urllib.request.ProxyHandler,
        urllib.request.UnknownHandler,
        urllib.request.HTTPHandler,
        urllib.request.HTTPSHandler,
        urllib.request.HTTPDefaultErrorHandler,
        urllib.request.HTTPRedirectHandler,
        urllib.request.HTTPErrorProcessor,
    ):
        opener.add_handler(handler())
    return opener


def split_address(address: str) -> tuple[Location, str]:
    """The folder of a path or URL, and the name in it, which is empty for the folder itself."""
    if address.lower().startswith(("http://", "https://")):
        return _split_url(address)
    if address.startswith("file://"):
        address = unquote(urlsplit(address).path)
    path = Path(address)
    if path.is_dir():
        return Folder(path), ""
    return Folder(path.parent), path.name


def _split_url(address: str) -> tuple[Location, str]:
    try:
        url = urlsplit(address)
    except ValueError as error:
        raise SourceError(address, f"It is not a web address: {error}.", _CHECK_ADDRESS) from None
    if "@" in url.netloc:
        message = "An address that holds a user name or a password is not supported."
        remedy = "Download the site, and give its folder."
        raise SourceError(url.netloc.rpartition("@")[2], message, remedy)
    folder, _, name = url.path.rpartition("/")
    return WebFolder(f"{url.scheme}://{url.netloc}{quote(folder, safe='/%')}/"), unquote(name)


def chunks(location: Location, name: str, most: int, excess: str = "") -> Iterator[bytes]:
    """A file's bytes, refused with the message `excess` as soon as there are more than `most`."""
    size = 0
    with location.open(name) as file:
        while chunk := file.read(_CHUNK):
            size += len(chunk)
            if size > most:
                message = excess or f"It is over the limit of {limits.megabytes(most)}."
                raise SourceError(location.shown(name), message, "It was refused.")
            yield chunk


def read(location: Location, name: str, most: int) -> bytes:
    return b"".join(chunks(location, name, most))
