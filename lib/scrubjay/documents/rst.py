"""reStructuredText as Markdown, by way of HTML, with the anchors that Sphinx gives its sections."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from docutils import nodes
from docutils.core import publish_doctree, publish_from_doctree
from docutils.parsers.rst import Directive, directives, roles
from docutils.parsers.rst.languages import en

from scrubjay.documents import plain
from scrubjay.documents.document import Document, Limits, left_out
from scrubjay.documents.html import convert

_SETTINGS = {
    "_disable_config": True,
    "file_insertion_enabled": False,
    "report_level": 5,
    "halt_level": 5,
    "traceback": True,
    "doctitle_xform": False,
    "initial_header_level": 1,
    "auto_id_prefix": "id",
    "stylesheet_path": [],
    "math_output": "LaTeX",
    "output_encoding": "unicode",
    "line_length_limit": 10**9,
}
_DIRECTIVE = re.compile(r"\.\. +(?:\|[^|\n]+\| +)?([\w:+.-]+?) ?::(?!\S)")
_ROLE = re.compile(r":((?:\w+[:+.-]){0,3}\w+):`")
_CODE = re.compile(r"code|code-block|code-tab|sourcecode|doctest|test(code|output)|ipython|math|mermaid")
_UNSEEN = re.compile(r"toctree|index|highlight|(\w+:)?(current)?module|default-\w+|test(setup|cleanup)|meta")
_FROM_OTHER_FILES = re.compile(r"auto\w+|(literal)?include")
_LABELS = {
    "versionadded": "Added in version",
    "versionchanged": "Changed in version",
    "versionremoved": "Removed in version",
    "deprecated": "Deprecated since version",
    "seealso": "See also",
}


def read(data: bytes, limits: Limits) -> Document:
    source = plain.read(data, limits).markdown
    names = {name.lower() for name in _DIRECTIVE.findall(source)}
    # Docutils drops what it does not know, and Sphinx and its extensions add a great deal.
    for name in names - (
        en.directives.keys() - {"code", "code-block", "sourcecode", "math", "include", "class"}
    ):
        directives.register_directive(name, _AnyDirective)
    for name in {name.lower() for name in _ROLE.findall(source)} - (en.roles.keys() - {"pep", "rfc"}):
        roles.register_local_role(name, _any_role)
    tree = publish_doctree(source, settings_overrides=_SETTINGS)
    for message in list(tree.findall(nodes.system_message)):
        # Markup that could not be parsed stays as it was written.
        if message["level"] > 2 or "deactivated" in message.astext():
            message.replace_self([each for each in message.children if isinstance(each, nodes.literal_block)])
    for section in tree.findall(nodes.section):
        # As in Sphinx, a label of the heading's own name comes before the numbered id that the heading gets.
        if section["ids"][0].startswith("id"):
            section["ids"].append(section["ids"].pop(0))
    for literal in tree.findall(nodes.literal):
        literal["classes"].append("code")
    html = publish_from_doctree(tree, writer="html5", settings_overrides=_SETTINGS)
    unread = (
        {"parts that Sphinx takes from other files"} if any(map(_FROM_OTHER_FILES.fullmatch, names)) else ()
    )
    return replace(convert(html), title="", left_out=left_out(unread))


class _AnyDirective(Directive):
    """Shows a directive's name and argument, and then its content."""

    optional_arguments, final_argument_whitespace, has_content = 1, True, True
    option_spec = defaultdict(lambda: directives.unchanged, caption=directives.unchanged)

    def run(self) -> list[nodes.Node]:
        name, argument, content = self.name.lower(), "".join(self.arguments), "\n".join(self.content)
        if _UNSEEN.fullmatch(name):
            return []
        if _CODE.fullmatch(name):
            # A formula may be the argument. Otherwise that is a language, unless a blank line was forgotten.
            text = f"{argument if name == 'math' else argument.partition(chr(10))[2]}\n{content}".strip("\n")
            caption = [nodes.paragraph(text=self.options["caption"])] if self.options.get("caption") else []
            return [*caption, nodes.literal_block(text=text)]
        label = _LABELS.get(name, f"{name.rpartition(':')[2]}:")
        words, _ = self.state.inline_text(f"{label} {argument}", self.lineno)
        block = nodes.container("", nodes.paragraph("", "", *words))
        self.state.nested_parse(self.content, self.content_offset, block)
        return [block]


def _any_role(name: str, raw: str, text: str, /, *_: Any, **__: Any) -> tuple[list[Any], list[Any]]:
    """Shows the words of a reference, such as "the guide" for :ref:`the guide <guide>`."""
    text = nodes.unescape(text)
    if titled := re.fullmatch(r"(?s)(.+?)\s*<[^<>]+>", text):
        return [nodes.Text(titled[1])], []
    if name.lower() in ("pep", "rfc", "issue", "pr"):
        return [nodes.Text(f"{name.upper() if name != 'issue' else name} {text}")], []
    return [
        nodes.literal(raw, text.rpartition(".")[2] if re.match(r"~[\w.]+$", text) else text.lstrip("!"))
    ], []
