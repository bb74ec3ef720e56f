"""Shortens markup before it is converted, which takes some fifty times its size."""

from collections.abc import Iterable

from lxml import etree


def cut_after(elements: Iterable[etree._Element], characters: int) -> etree._Element | None:
    """Counts the elements' text, and removes all that follows so much. Gives the root if it got that far."""
    for element in elements:
        characters -= len(" ".join(f"{element.text or ''} {element.tail or ''}".split()))
        if characters < 0:
            for kept in (element, *element.iterancestors()):
                while kept.getparent() is not None and (following := kept.getnext()) is not None:
                    kept.getparent().remove(following)
            return element.getroottree().getroot()
    return None
