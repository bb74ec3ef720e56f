import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.text.commented_json import comments, read, rewritten

TEXTS = st.sampled_from(["a", "b", "", "// c", "/* d", '"', "\\", "{,}", "é\n"])
VALUES = st.recursive(
    TEXTS | st.integers() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)
DOCUMENTS = st.dictionaries(TEXTS, VALUES, max_size=4)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(DOCUMENTS, DOCUMENTS)
@pytest.mark.slow
def test_a_rewritten_text_reads_as_the_new_document_and_keeps_the_comments_around_it(before, after):
    commented = json.dumps(before, indent=1).replace("\n", " // within\n")
    text = rewritten(f"/* above */ {commented} // below", after)
    assert json.dumps(read(text), sort_keys=True) == json.dumps(after, sort_keys=True)
    assert (comments(text)[0], comments(text)[-1]) == ("/* above */", "// below")


def test_a_text_of_comments_alone_is_empty_and_can_be_added_to():
    assert read("// soon\n") is None
    assert rewritten("// soon\n", {"a": 1}) == '// soon\n{\n  "a": 1\n}\n'
