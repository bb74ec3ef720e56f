"""docs/reference/ says what the code says."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from reference import FOLDER, pages
from reference.limits import read_limit
from reference.source import Undescribed

VALUES = {"MOST": 3 * 2**20, "WAIT": timedelta(days=2), "READ": SimpleNamespace(share=0.6, seconds=90)}


def test_no_page_is_stale():
    written = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.md")}
    assert written == pages(), "Run `make reference`."


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("{} bytes", "3,145,728 bytes"),
        ("{}\nMiB", "3 MiB"),
        ("{WAIT} days", "2 days"),
        ("{READ.share}% for {READ.seconds} minutes", "60% for 1.5 minutes"),
    ],
)
def test_a_limit_is_given_in_the_unit_that_follows_it(written, shown):
    read = read_limit(f"Limit (Files): It takes {written}. Past it, it is cut.", "MOST", VALUES)
    assert read == ("Files", f"It takes {shown}.", "It is cut.")


@pytest.mark.parametrize(
    "paragraph",
    [
        "Limit (Files): It takes {} MiB.",
        "Limit (Files): It takes 3 MiB. Past it, it is cut.",
        "Limit (Fils): It takes {} MiB. Past it, it is cut.",
    ],
)
def test_a_limit_needs_its_subject_its_constant_and_what_happens_past_it(paragraph):
    with pytest.raises(Undescribed, match="MOST"):
        read_limit(paragraph, "MOST", VALUES)
