"""Tells release notes from other documents, and a question about releases from other questions. No I/O."""

import re

_NUMBER = r"\d+(?:\.\d+)+(?:[-+.]?[a-z]+[.\d]*)?"
_RELEASE_HEADING = re.compile(
    r"(?i)(?:^| > )(?:"
    r"(?:change ?log|changes|release (?:notes|history)|(?:document|version) history)(?: > |$)"
    # A bare number before words is a chapter's, as in "2.1 Installing".
    rf"|\[?(?:v|version |release ){_NUMBER}"
    rf"|\[?{_NUMBER}\]?(?: > |$|\W+(?:\w+ )?(?:\d+\w*\W+)?\d{{4}}\b)"
    r")"
)
_ABOUT_RELEASES = re.compile(
    r"(?i)\d\.\d|\bv\d|what.{0,3} new|\bnew in\b|\b(?:change ?log|change[ds]|releases?|released"
    r"|versions?|latest|newest|upgrad\w+|added|removed|fixed|introduced|deprecat\w+|breaking|since)\b"
)


def is_release_note(title: str) -> bool:
    """Whether one of a passage's headings, joined by " > ", names a changelog or a release."""
    return bool(_RELEASE_HEADING.search(title))


def is_about_releases(question: str) -> bool:
    return bool(_ABOUT_RELEASES.search(question))
