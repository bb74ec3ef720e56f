"""A PowerPoint deck as Markdown: a heading for each slide, with its text, tables and notes."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from pptx import Presentation
from pptx.shapes.group import GroupShape

from scrubjay.documents import office
from scrubjay.documents.document import Document, Limits, left_out
from scrubjay.documents.plain import as_prose
from scrubjay.text.tables import as_markdown


def read(data: bytes, limits: Limits) -> Document:
    with office.opened(data, "ppt/", limits) as archive:
        unread = office.embedded(archive, r"ppt/slides/_rels/.*")
    slides, blocks = list(Presentation(BytesIO(data)).slides), []
    for number, slide in enumerate(slides[: limits.pages], 1):
        if slide.element.get("show") in ("0", "false"):
            unread.add("hidden slides")
            continue
        for hidden in slide.element.xpath(".//p:spTree//*[*/p:cNvPr[@hidden='1' or @hidden='true']]"):
            unread.add("hidden shapes")
            hidden.getparent().remove(hidden)
        title = slide.shapes.title
        name = " ".join(title.text.split()) if title is not None and title.has_text_frame else ""
        blocks += [f"## Slide {number}{name and ': '}{name}", *_blocks(slide.shapes, title if name else None)]
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text.strip():
            blocks.append(f"Notes: {as_prose(notes.text)}")
        # The library passes over a shape that holds an equation.
        unread |= {"equations"} if slide.element.find(".//{*}oMath") is not None else set()
    return Document("\n\n".join(filter(None, blocks)), "", len(slides) > limits.pages, left_out(unread))


def _blocks(shapes: Any, title: Any) -> Iterator[str]:
    for shape in sorted(shapes, key=lambda each: (each.top or 0, each.left or 0)):
        if isinstance(shape, GroupShape):
            yield from _blocks(shape.shapes, title)
        elif getattr(shape, "has_table", False):
            yield as_markdown([[cell.text for cell in row.cells] for row in shape.table.rows])
        elif shape.has_text_frame and shape != title:
            lines = [(each.level, text) for each in shape.text_frame.paragraphs if (text := _text(each))]
            mark = "- " if len(lines) > 1 else ""
            yield "\n".join(f"{'  ' * level * bool(mark)}{mark}{as_prose(text)}" for level, text in lines)
        elif description := "".join(shape.element.xpath("./*/p:cNvPr/@descr")):
            yield f"[image: {' '.join(description.split())}]"


def _text(paragraph: Any) -> str:
    """Return a paragraph's text, with its powers and indices marked, and its links."""
    for run in paragraph.runs:
        if baseline := "".join(run.font._element.xpath("@baseline")).strip("0%"):
            run.text = f"{'_' if baseline.startswith('-') else '^'}({run.text})"
        if (address := run.hyperlink.address) and address.startswith("http"):
            run.text = f"[{run.text}]({address})"
    return " ".join(paragraph.text.split())
