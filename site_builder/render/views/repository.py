"""Where a page's source can be browsed."""

from typing import NamedTuple
from urllib.parse import quote, urlsplit

from site_builder.model.page import Page
from site_builder.model.run import Commit
from site_builder.render import paths


class ExternalLink(NamedTuple):
    label: str
    url: str


def source_link(
    path: str, line: int, commit: Commit | None, repository: Commit | None
) -> ExternalLink | None:
    """The file at the commit that ran, if that is what ran; else as it is now."""
    revision = "HEAD"
    home = repository or commit
    if commit and commit.sha and not commit.dirty:
        revision = quote(commit.sha)
        if commit.url:
            home = commit
    if not home or not paths.web_url(home.url):
        return None
    url = f"{home.url.rstrip('/')}/blob/{revision}/{quote(home.prefix + path)}"
    if line > 1:
        # Rendered Markdown has no line numbers.
        query = "?plain=1" if path.endswith(".md") else ""
        url += f"{query}#L{line}"
    label = "GitHub" if urlsplit(url).hostname == "github.com" else "Repository"
    if commit and commit.dirty:
        label += ", without its uncommitted changes"
    return ExternalLink(label, url)


def repository_of(page: Page, repository: Commit | None) -> Commit | None:
    """Front matter may name the repository, as `owner/name`."""
    if not page.look.on_github:
        return repository
    url = _hosted("https://github.com", page.look.on_github)
    return Commit(url=url, prefix=repository.prefix if repository else "")


def hub_link(page: Page) -> ExternalLink | None:
    name = page.look.on_huggingface
    return ExternalLink("Hugging Face", _hosted("https://huggingface.co", name)) if name else None


def _hosted(host: str, name: str) -> str:
    return paths.web_url(name) or f"{host}/{quote(name.strip('/'))}"


def compare_url(before: Commit | None, after: Commit | None) -> str:
    """The repository's own diff, if two commits are all that ran."""
    if not before or not after or before.dirty or after.dirty or not paths.web_url(after.url):
        return ""
    if not before.sha or not after.sha or before.sha == after.sha:
        return ""
    return f"{after.url.rstrip('/')}/compare/{quote(before.sha)}...{quote(after.sha)}"
