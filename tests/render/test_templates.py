"""A project's own templates and assets."""

import json

import pytest

from tests.render.gallery import Studio
from tests.support import REPOSITORY

FOOTER = (
    '{% extends "builtin/base.html" %}\n'
    "{% block footer %}<footer>{{ site_title }}: {{ data.kind }} é</footer>{% endblock %}\n"
)


@pytest.fixture
def studio(tmp_path):
    studio = Studio(tmp_path, title="Ours & theirs")
    studio.add("a/b")
    studio.write()
    return studio


def test_a_template_replaces_ours_until_it_is_deleted(studio):
    builtin = studio.contents()
    template = studio.file("templates/page.html", "{{ title }} at {{ root }}: {{ data.status }}")
    assert studio.write().problems == ()
    assert studio.html("a/b") == "B at ../: passed"
    template.unlink()
    studio.write()
    assert studio.contents() == builtin


def test_a_template_gets_the_pages_json_as_plain_values(studio):
    studio.file("templates/index.html", "{{ data|tojson }}")
    assert studio.write().problems == ()
    assert json.loads(studio.html("index")) == studio.data("index")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_extends_ours_however_it_was_saved(studio, encoding):
    studio.file("templates/base.html", FOOTER.replace("\n", "\r\n").encode(encoding))
    assert studio.write().problems == ()
    assert studio.html("a/b").startswith("<!doctype html>")
    assert "<footer>Ours &amp; theirs: page é</footer>" in studio.html("a/b")


def test_only_assets_of_the_web_are_published(studio):
    for name in ("custom.css", "fonts/a.woff2", "kernel.cu.j2", ".secret.js", "notes.txt"):
        studio.file(f"templates/{name}", "theirs")
    studio.write()
    published = {name for name, content in studio.contents().items() if content == b"theirs"}
    assert published == {"_assets/custom.css", "_assets/fonts/a.woff2"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n{% if %}", "Expected an expression"),
        ("\n{{ titel }}", "'titel' is undefined"),
        ("\n{{ title|shout }}", "No filter named 'shout'"),
        ("\n{{ 1 / 0 }}", "ZeroDivisionError"),
        ('\n{% include "gone.html" %}', "no template `gone.html`"),
        ('\n{% extends "base.html" %}', "builtin/"),
        (b"\n\xff", "not valid UTF-8"),
    ],
)
def test_a_broken_template_is_named_once_and_ours_draw_the_site(studio, content, cause):
    builtin = studio.html("a/b")
    studio.file("templates/base.html", content)
    for _ in range(2):
        (problem,) = studio.write().problems
        assert (problem.path, problem.line, problem.error) == ("templates/base.html", 2, True)
        assert cause in problem.message
        assert studio.html("a/b") == builtin


def test_the_manuals_example_works(studio):
    manual = (REPOSITORY / "docs/publish.md").read_text()
    studio.file("templates/base.html", manual.partition("```jinja\n")[2].partition("```")[0])
    assert studio.write().problems == ()
    assert 'by <a href="../index.html">our lab</a>' in studio.html("a/b")
