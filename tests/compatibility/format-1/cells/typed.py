# /// script
# dependencies = []
#
# [tool.site-builder]
# env = ["FIXTURE_SIZE"]
# outputs = ["sums.jsonl"]
# ///
"""A record written from a file of times"""

import json
from pathlib import Path

times = json.loads(Path("times.json").read_text())
timing = {"p50": sorted(times)[len(times) // 2], "raw_times": times}
record = {"impl": "typed", "wl": {"name": "small"}, "ok": True, "lat_ms": timing}
Path("sums.jsonl").write_text(json.dumps(record) + "\n")
