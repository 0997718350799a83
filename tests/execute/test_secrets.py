import base64
import functools
import http.server
import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from site_builder.support.masking import MASK, MaskedStream, Masker
from site_builder.support.secrets import Secret, find_secrets, secrets_in_file
from tests.support import make_wheel, row, writes_records

TOKEN = "hf_0123456789abcdef"
LEAKS = """
import json, os, sys
token = os.environ["MY_TOKEN"]
print(token, os.environ["TOKENIZERS_PARALLELISM"], open(os.environ["HF_TOKEN_PATH"]).read())
sys.stderr.write(token[:7]); sys.stderr.flush(); sys.stderr.write(token[7:])
json.dump({"t": token}, open("text.json", "w"))
open("binary.bin", "wb").write(b"\\0" + token.encode())
open(token + ".txt", "w")
"""


def test_secrets_reach_neither_the_store_nor_the_site(site):
    hub = site.write("../hub-token", "hf_from_the_token_file\n")
    site.env |= {"MY_TOKEN": TOKEN, "TOKENIZERS_PARALLELISM": "false", "HF_TOKEN_PATH": str(hub)}
    site.page("leaks", LEAKS)
    site.page(
        "inline",
        f"assert len('{TOKEN}') == 19; open('conf.txt'); raise ValueError('{TOKEN}')",
        doc=TOKEN,
    )
    site.write("cells/conf.txt", TOKEN)
    site.page("skipped", f"'{TOKEN}'; open('conf.txt')", platforms=["windows"])
    site.build(status=1)
    assert site.file("leaks").startswith(f"{MASK} false {MASK}")
    assert site.last("leaks").artifacts["binary.bin"].private
    assert site.last("inline").reason.endswith(f"ValueError: {MASK}")
    assert TOKEN not in site.said
    assert not site.mentions(TOKEN)
    assert not site.mentions("hf_from_the_token_file")
    assert not list(site.root.rglob(f"*{TOKEN}*"))


def test_an_indexs_password_reaches_uv_and_nothing_else(site, tmp_path):
    class Guarded(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:s3cr3t').decode()}":
                return super().send_head()
            return self.send_error(401)

    make_wheel(tmp_path / "index/widget", "widget", "1")
    handler = functools.partial(Guarded, directory=tmp_path / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            header = f'[tool.uv]\nindex-url = "http://me:s3cr3t@127.0.0.1:{server.server_port}"'
            site.page("a", "import widget", ["widget"], header)
            assert site.build() == ["a"]
        finally:
            server.shutdown()
    assert not site.mentions("s3cr3t")


def test_long_values_of_variables_with_a_secret_word_count():
    environ = {
        "AWS_SECRET_ACCESS_KEY": "a" * 12,
        "my.api-key": "b" * 12,
        "PRIVATE_KEY": f"{'c' * 12}\n{'d' * 12}",
        "UV_INDEX_URL": f"https://me:{'e' * 12}@host/simple",
        "SORT_KEY": "f" * 11,
        "KEYBOARD": "g" * 12,
        "TOKENIZERS_PARALLELISM": "h" * 12,
        "HF_TOKEN_PATH": "/absent",
    }
    assert find_secrets(environ) == {Secret(letter * 12) for letter in "abcde"}


def test_urls_lose_their_passwords_but_code_that_builds_one_is_kept():
    masker = Masker(set())
    assert masker.mask("https://me:p%40ss@host/x") == f"https://me:{MASK}@host/x"
    assert masker.mask(f"https://{'t' * 30}@host/x") == f"https://{MASK}@host/x"
    for kept in ('f"https://me:{password}@host"', "ssh://git@host:22/a@b", "http://host:80/a@b"):
        assert masker.mask(kept) == kept


def test_only_whole_folder_names_are_renamed():
    masker = Masker(set(), {"/home/al": "~"})
    assert masker.mask("/home/al/x -I/home/al/y '/home/al'") == "~/x -I~/y '~'"
    assert masker.mask("/home/alice /mnt/home/al/x") == "/home/alice /mnt/home/al/x"


@given(
    st.lists(st.sampled_from([TOKEN, "\n", "x" * 40_000, "hf_", " "]), max_size=12),
    st.integers(997, 70_000),
)
def test_a_stream_is_masked_alike_however_it_is_cut(parts, size):
    data, stream = "".join(parts).encode(), MaskedStream(Masker({Secret(TOKEN)}))
    pieces = [stream.feed(data[start : start + size]) for start in range(0, len(data), size)]
    assert b"".join([*pieces, stream.close()]) == data.replace(TOKEN.encode(), MASK.encode())


def test_a_secret_variable_that_spells_a_pages_name_is_explained(site):
    site.page("gemm_logsumexp/a")
    site.env["MATRIX_KEY"] = "gemm_logsumexp"
    assert "unset the variable" in site.run("build", status=2)


@pytest.mark.parametrize("name", ["PGPASSWORD", "NGC_APIKEY", "GH_PAT", "DB_PASS", "NPM_AUTHTOKEN"])
def test_names_that_run_words_together_or_shorten_them_count(name):
    harmless = dict.fromkeys(["PATH", "PASSES", "MONKEY", "COMPAT", "PWD"], "b" * 12)
    found = find_secrets({name: "a" * 12, "HF_TOKEN_PATH": "/absent"} | harmless)
    assert found == {Secret("a" * 12)}


@given(st.integers(1, len(TOKEN) - 1), st.integers(1, 60))
def test_a_secret_that_colour_codes_break_is_masked_and_other_lines_keep_theirs(cut, size):
    coloured = b"\x1b[32mfine\x1b[0m\n"
    data = coloured + f"t={TOKEN[:cut]}\x1b[01;31m\x1b[K{TOKEN[cut:]}\x1b[m\n".encode()
    stream = MaskedStream(Masker({Secret(TOKEN)}))
    pieces = [stream.feed(data[at : at + size]) for at in range(0, len(data), size)]
    assert b"".join(pieces) + stream.close() == coloured + f"t={MASK}\n".encode()


def test_a_linked_file_with_a_secret_and_a_module_that_links_elsewhere_are_withheld(site):
    site.env["MY_TOKEN"] = TOKEN
    site.write("cells/notes.md", "See the [settings](settings.txt).")
    site.write("cells/settings.txt", f"token = {TOKEN}")
    targets = {"_outside": "../home/keys.py", "_hidden": ".private/keys.py"}
    for name, target in targets.items():
        (site.root / f"cells/{name}.py").symlink_to(site.write(target, f"KEY = 'only mine{name}'"))
    site.page("a", "import _hidden, _outside")
    assert site.build() == ["a"]
    assert "cells/notes.md:1" in site.said and "holds a secret" in site.said
    assert site.mentions(TOKEN) == site.mentions("only mine") == []


def masker_of(**variables):
    return Masker(find_secrets(variables | {"HF_TOKEN_PATH": "/absent"}))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "hunter2-xyz"),
        ("DB_PASSWORD", "correcthors"),
        ("DB_PASSWORD_PROD", "48213957102"),
        ("MYSQL_PWD", "s3cr3t"),
        ("api.key", 'p\\ä"<x>!'),
        ("STRIPE_KEY", "a8Xk2pq9"),
    ],
)
def test_a_short_secret_is_masked_however_it_is_printed(name, value):
    masker = masker_of(**{name: value})
    assert masker.mask(f"pw={value}.") == f"pw={MASK}."
    assert masker.mask(repr({name: value})) == repr({name: MASK})
    assert json.loads(masker.mask(json.dumps(f"a\n{value}"))) == f"a\n{MASK}"


@pytest.mark.parametrize("value", ["1", "4096", "16777216", "0.125", "test", "baseline", "float16"])
def test_a_password_that_output_could_hold_is_masked_only_after_its_name(value):
    masker = masker_of(DB_PASSWORD=value, MAX_TOKEN=value, SORT_KEY=value, OPT_PASS=value)
    honest = f'{value} MAX_TOKEN={value} {{"{value}": {value}}}'
    assert masker.mask(honest) == honest
    assert masker.mask(f"DB_PASSWORD={value}") == f"DB_PASSWORD={MASK}"
    assert json.loads(masker.mask(json.dumps({"DB_PASSWORD": value}))) == {"DB_PASSWORD": MASK}


@pytest.mark.parametrize("value", ["128,256,512,1024", "4096x4096", "fwd_bwd", "forward+backward"])
def test_a_benchmarks_own_tokens_keys_and_passes_are_no_secrets(value):
    assert not masker_of(TOKEN_COUNTS=value, KEY_DIMS=value, BENCH_PASS=value).secrets
    assert masker_of(DB_PASSWORD=value).secrets


def test_other_words_and_numbers_that_hold_a_short_secret_are_kept():
    masker = masker_of(A_PASSWORD="sunshine", B_PASSWORD="4821395710", EOS_TOKEN="<|endoftext|>")
    honest = "sunshines 0.4821395710 4821395710.5 148213957100 <|endoftext|>"
    assert masker.mask(honest) == honest


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "# Mine\r\nexport HOST = made-up.1 # why\r\nN=10000000\r\nMODE=production\r\n"),
        ("prod.env", "A='made-up.1'\nDTYPE=torch.float16\nV=2.13.0+cpu\nARCH=8.0;8.6;9.0"),
        (".env.local", 'CERT="top\nmade-up.1\nend"'),
        ("token.json", '{"accessToken": "made-up.1", "key": "a_row_of_the_data"}'),
        ("login.yaml", "db:\n  password: made-up.1\n  user: some-one-else\n"),
        ("creds.py", "API_KEY = 'made-up.1'\ntoken = next_token(stream)\n"),
        ("token.txt", "made-up.1\n"),
    ],
)
def test_the_secrets_of_a_private_file_are_found(name, text):
    assert secrets_in_file(name, text) == {Secret("made-up.1")}


def test_a_trace_does_not_name_the_machine(site):
    code = "import json, os; json.dump({'host_name': os.uname().nodename}, open('t.json', 'w'))"
    site.page("a", code)
    site.build()
    assert json.loads(site.file("a", "artifacts/t.json")) == {"host_name": MASK}


def test_values_of_env_files_reach_no_log_record_or_match(site):
    site.env["DB_PASSWORD"] = "hunter2-xyz"
    site.write(".env", "HUB_TOKEN=undeclared1\nBUCKET=s3.corp.example\n")
    site.write("cells/.env", "HOST=db.corp.example\nIMPL=my_kernel_v2\nROWS=4096\n")
    code = f"""
import os
text = open('.env').read() + open({str(site.root)!r} + '/.env').read() + os.environ['DB_PASSWORD']
print(text)
open('settings.txt', 'w').write(text)
open('settings.bin', 'w').write('\\0' + text)
{writes_records(row("my_kernel_v2"))}
if os.environ.get('FAIL'): raise ValueError(text)
"""
    site.page("a", code, private=".env")
    site.build()
    assert "IMPL=my_kernel_v2\nROWS=4096" in site.file("a")
    site.env["FAIL"] = "1"
    site.build("--rerun", status=1)
    for value in ("hunter2-xyz", "undeclared1", "db.corp.example", "s3.corp.example"):
        assert not site.mentions(value) and value not in site.said
