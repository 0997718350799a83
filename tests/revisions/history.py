"""A real git repository around a page that reports the time which a file gives it."""

import json
import subprocess

from tests.factories import record
from tests.support import script

PAGE = "op/kernel"
READS_ITS_TIME = """
import shutil
shutil.copy("../../src/kernel.json", "results.jsonl")
exec(open("../../src/build.txt").read())
"""


class History:
    def __init__(self, site):
        self.site = site
        site.git("init", "--initial-branch=main")
        site.write(f"cells/{PAGE}.py", script(READS_ITS_TIME))
        site.write("src/build.txt", "")

    def measure(self, p50, **changes):
        self.site.write("src/kernel.json", json.dumps(record(p50=p50, **changes)) + "\n")

    def commit(self, subject):
        self.site.git("add", "--all")
        self.site.git("commit", "--allow-empty", "-m", subject)
        return self.site.git("rev-parse", "HEAD")

    def state(self):
        """All that a command must leave as it was."""
        files = (path for path in self.site.root.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    def json(self, *arguments, status=0, cwd=None):
        """What it prints on standard output. `said` has the rest."""
        done = self.site.call(*arguments, "--json", stderr=subprocess.PIPE, cwd=cwd)
        out, self.said = done.stdout, done.stderr
        assert done.returncode == status and "Traceback" not in self.said, out + self.said
        return json.loads(out)

    def verdicts(self, *arguments, **options):
        rows = self.json("diff", *arguments, **options)["rows"]
        return {row["cell"]: row["verdict"] for row in rows}
