"""What keeps a run from the next level of evidence."""

from site_builder.analysis.evidence import Gap
from site_builder.report.wording import listed

_GAPS = {
    "source": "The source is not here.",
    "unpublished": "Its code and inputs are no longer published here.",
    "packages": "The package versions are not recorded.",
    "withheld": "Inputs are withheld: {files}.",
    "not stored": "Inputs are not in the store: {files}.",
    "samples": "The raw samples are not recorded.",
    "no repeat": "Nobody has reproduced it yet.",
    "no agreement": "No reproduction has agreed.",
}


def gap_text(gap: Gap) -> str:
    return _GAPS[gap.kind].format(files=listed(gap.files))
