"""Where each thing lies in the site, and how one file links to another."""

import collections
import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entry
from site_builder.model.run import SCRIPT, Run
from site_builder.support.digests import digest_value, hex_of

FRONT = "index"
METHODOLOGY = "_assets/methodology.html"
SEARCH_INDEX = "_assets/search-index.js"
API_INDEX = "_api/index.json"

_REMOTE = re.compile(r"\s*(?:(?:https?|ftp|wss?):|[/\\]{2})", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,119}")


def run_page(run_id: str) -> str:
    return f"_runs/{run_id}.html"


def run_file(run_id: str, name: str) -> str:
    return f"_runs/{run_id}/{name}"


def log_page(run_id: str, name: str, number: int) -> str:
    """Of a long log, such as `stdout.txt`."""
    return run_file(run_id, f"{name.removesuffix('.txt')}-{number}.html")


def model_page(name: str) -> str:
    stem = name if re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,119}", name) else ""
    return f"_models/{stem or f'{slug(name)[:80]}~{hex_of(digest_value(name))[:8]}'}.html"


def side_by_side_page(operation_page: str) -> str:
    return operation_page.replace("_ops/", "_compare/", 1)


def side_id(entry: Entry) -> str:
    """What that page's address calls an implementation, whatever its version."""
    return f"{entry.label}@{entry.cohort.id}"


def version_id(impl: str, cohort: CohortKey, run_id: str) -> str:
    return f"{impl}@{cohort.dtype}-{cohort.pass_}@{run_id}"


def code_id(run: Run) -> str:
    """Equal for two runs of a cell whose code has the same lines under the same numbers."""
    if not run.job or SCRIPT not in run.files:
        return ""
    code = [run.cell, run.job.source_digest, run.files[SCRIPT].digest, run.job.first_line]
    return hex_of(digest_value(code))[:12]


def listing_id(path: str) -> str:
    """The same on every page that shows the file, so that a link to its lines serves on each."""
    return f"file-{hex_of(digest_value(path))[:6]}"


def source_script(digest: str) -> str:
    """A source's text as a script, since a page opened from `file://` can load nothing else."""
    return f"_assets/sources/{hex_of(digest)[:16]}.js"


def embedded_chart(page: str, words: str) -> str:
    """It stays when the figures change, unlike `chart_file`."""
    return f"_charts/{page.removesuffix('.html')}/{_lasting(words)}.svg"


def badge_file(page: str, words: str = "") -> str:
    stem = f"_badges/{page.removesuffix('.html')}"
    return f"{stem}/{_lasting(words)}.svg" if words else f"{stem}.svg"


def _lasting(words: str) -> str:
    """The forward pass is named only beside others, which an operation may gain later."""
    return slug(words.replace(", forward pass", ""))


def slug(words: str) -> str:
    """A digest stands for what is left out of one that is too long, or is not ASCII."""
    name = re.sub(r"[^a-z0-9_]+", "-", words.lower()).strip("-")
    if len(name) > 150 or not re.sub(r"\W", "", words).isascii():
        return f"{name[:140]}-{hex_of(digest_value(words))[:8]}"
    return name


def match_page(match_id: str) -> str:
    return f"_matches/{match_id}.html"


def match_file(match_id: str) -> str:
    return f"_matches/{match_id}/match.json"


def input_file(digest: str) -> str:
    return f"_runs/inputs/{hex_of(digest)}"


def source_file(digest: str, name: str) -> str:
    """A source under its own name, so that it downloads as that."""
    return f"_assets/sources/{hex_of(digest)[:16]}/{name.rpartition('/')[2]}"


def chart_file(digest: str) -> str:
    return f"_assets/charts/{hex_of(digest)[:20]}.svg"


def data_file(page: str) -> str:
    return page.removesuffix(".html") + ".json"


def folder_page(folder: str) -> str:
    return f"{folder}/{FRONT}.html" if folder else f"{FRONT}.html"


def folders_above(slug: str) -> list[str]:
    parts = slug.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def trail(slug: str) -> list[tuple[str, str]]:
    """The name and page of each folder above a page, outermost first."""
    folders = folders_above(slug.removesuffix(f"/{FRONT}"))
    return [(folder.rpartition("/")[2], folder_page(folder)) for folder in folders]


def operation_pages(names: Iterable[str]) -> dict[str, str]:
    """A page for each name, distinct even on a file system that ignores case."""
    ordered = sorted(set(names))
    alike = collections.Counter(name.casefold() for name in ordered)
    pages = {}
    for name in ordered:
        stem = name
        if not _PLAIN_NAME.fullmatch(name) or (alike[name.casefold()] > 1 and name != name.lower()):
            readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:80] or "operation"
            stem = f"{readable}~{hex_of(digest_value(name))[:8]}"
        pages[name] = f"_ops/{stem}.html"
    return pages


def root_of(page: str) -> str:
    return "../" * page.count("/")


def relative(page: str, target: str) -> str:
    """The URL by which `page` reaches `target`. Both are names in the site."""
    here, there = page.split("/")[:-1], target.split("/")
    while here and len(there) > 1 and here[0] == there[0]:
        del here[0], there[0]
    return "../" * len(here) + quote("/".join(there))


def web_url(text: str) -> str:
    """The text if it is an http(s) address, else nothing: no other scheme becomes a link."""
    try:
        parts = urlsplit(text)
    except ValueError:
        return ""
    plain = text.lower().startswith(("http://", "https://")) and not re.search(r"\s", text)
    return text if plain and parts.hostname and text.isprintable() else ""


def is_remote(url: str) -> bool:
    """It is on another host, from which a page loads nothing."""
    return bool(_REMOTE.match(url))
