"""Makes a Word file's text what its reader sees: with equations and lists' numbers, and nothing hidden."""

import re
from collections import defaultdict
from typing import TypeAlias

from lxml import etree

Element: TypeAlias = etree._Element

_FORMS = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "sPre": "_{sub}^{sup}{e}",
    "rad": "{deg}√{e}",
    "nary": "{chr}_{sub}^{sup} {e}",
    "func": "{fName} {e}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
    "acc": "{e}{chr}",
    "bar": "{e}\N{COMBINING OVERLINE}",
}
"""How each structure of Office Math is written on one line."""
_DEFAULT_SIGNS = {"nary": "∫", "acc": "\N{COMBINING CIRCUMFLEX ACCENT}"}
_LISTS = {"m": ("[", "; ", "]"), "mr": ("", ", ", ""), "eqArr": ("", "; ", "")}
_UNWRAPPED = ("{*}oMathPara", "{*}fldSimple", "{*}dir", "{*}bdo")
_ROMAN = ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i")
_ROMAN_WORTHS = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
_OFF = ("0", "false", "off")
_MAX_STYLE_DEPTH = 20


def remove_hidden(root: Element, styles: Element) -> bool:
    """Take what is marked as hidden out of a part of a document. Returns whether that held any words."""
    hiding, had_words = _hiding_styles(styles), False

    def is_hidden(properties: Element | None, paragraph: Element | None) -> bool:
        if own := _value(properties, "vanish", bare="on"):
            return own not in _OFF
        return bool(hiding and hiding & {_value(properties, "rStyle"), _value(paragraph, "pPr/pStyle")})

    hidden = [row for row in root.iter("{*}tr") if _value(row, "trPr/hidden", "off", "on") not in _OFF]
    for run in root.iter("{*}r"):
        paragraph = next(run.iterancestors("{*}p"), None)
        # A run of an equation has a second set of properties.
        if is_hidden([None, *run.iterfind("{*}rPr")][-1], paragraph):
            hidden.append(run)
    for each in hidden:
        had_words |= any((text.text or "").strip() for text in each.iter("{*}t"))
        each.getparent().remove(each)
    for each in list(root.iter("{*}p")):
        # A paragraph that is hidden whole takes no number.
        if each.find(".//{*}r") is None and is_hidden(_child(each, "pPr/rPr"), each):
            each.clear()
    return had_words


def _hiding_styles(styles: Element) -> set[str]:
    """Return the ids of the styles that hide text, by themselves or by one that they are based on."""
    by_id, hiding = _by_attribute(styles, "style", "styleId"), set()
    for name, style in by_id.items():
        for _ in range(_MAX_STYLE_DEPTH):
            if (vanish := _value(style, "rPr/vanish", bare="on")) or style is None:
                break
            style = by_id.get(_value(style, "basedOn"))
        if vanish and vanish not in _OFF:
            hiding.add(name)
    return hiding


def spell_out(root: Element, numbering: Element, styles: Element) -> None:
    """Write into a part's runs what Word draws by itself and the converter would drop."""
    word = f"{{{etree.QName(root).namespace}}}"

    def run(text: str) -> Element:
        etree.SubElement(made := etree.Element(f"{word}r"), f"{word}t").text = text
        return made

    for equation in list(root.iter("{*}oMath")):
        equation.getparent().replace(equation, run(_linear(equation)))
    for each in list(root.iter(f"{word}cr", f"{word}ptab", f"{word}ruby")):
        text = "".join(each.find("{*}rubyBase").itertext()) if each.tag == f"{word}ruby" else " "
        each.clear()
        each.tag, each.text = f"{word}t", text
    etree.strip_tags(root, *_UNWRAPPED)
    counter = _Counter(numbering, styles)
    for properties in list(root.iterfind(f".//{word}p/{word}pPr")):
        if label := counter.label(properties):
            properties.addnext(run(f"{label} "))
            # List 0 is no list, so the converter adds no number of its own.
            properties.insert(0, unlisted := etree.Element(f"{word}numPr"))
            for name in "ilvl", "numId":
                etree.SubElement(unlisted, word + name, {f"{word}val": "0"})


def _child(element: Element | None, path: str) -> Element | None:
    return None if element is None else element.find("/".join(f"{{*}}{name}" for name in path.split("/")))


def _attribute(element: Element, name: str, default: str = "") -> str:
    return str(element.get(f"{{{etree.QName(element).namespace}}}{name}", default))


def _by_attribute(parent: Element, tag: str, name: str) -> dict[str, Element]:
    return {_attribute(each, name): each for each in parent.iterfind(f"{{*}}{tag}")}


def _value(element: Element | None, path: str, missing: str = "", bare: str = "") -> str:
    return missing if (found := _child(element, path)) is None else _attribute(found, "val", bare)


def _linear(element: Element) -> str:
    name = etree.QName(element).localname
    if name == "t":
        return element.text or ""
    if name == "del":
        return ""
    parts = [(etree.QName(each).localname, _linear(each)) for each in element if not each.tag.endswith("Pr")]
    if name in _FORMS:
        whole = {
            key: text if re.fullmatch(r".?|\d+|\([^()]*\)", text) else f"({text})" for key, text in parts
        }
        whole |= {key: text for key, text in parts if key == "fName"}
        whole["chr"] = _value(element, f"{name}Pr/chr", _DEFAULT_SIGNS.get(name, ""))
        form = "{num} over {den}" if _value(element, "fPr/type") == "noBar" else _FORMS[name]
        form = re.sub(r"[_^]?\{(\w+)\}", lambda slot: slot[0] if whole.get(slot[1]) else "", form)
        return (
            f"({form.format_map(whole)})"
            if name in ("f", "rad") and len(element.getparent()) > 1
            else form.format_map(whole)
        )
    start, between, end = _LISTS.get(name, ("", "", ""))
    if name == "d":
        marks = zip(("beg", "sep", "end"), "(|)", strict=True)
        start, between, end = (_value(element, f"dPr/{key}Chr", mark) for key, mark in marks)
    return start + between.join(text for _, text in parts) + end


class _Counter:
    """Numbers paragraphs as Word does. A list goes on counting after the text that interrupts it."""

    def __init__(self, numbering: Element, styles: Element) -> None:
        self._lists = _by_attribute(numbering, "num", "numId")
        self._kinds = _by_attribute(numbering, "abstractNum", "abstractNumId")
        self._styles = _by_attribute(styles, "style", "styleId")
        self._counts = defaultdict[str, dict[int, int]](dict)
        self._begun: set[tuple[str, int]] = set()

    def label(self, properties: Element) -> str:
        """Return the next paragraph's number, such as "4.2" or "(b)". A bullet has none."""
        of_style = _child(self._styles.get(_value(properties, "pStyle")), "pPr")
        name, depth = (
            _value(properties, key) or _value(of_style, key) for key in ("numPr/numId", "numPr/ilvl")
        )
        if (kind := _value(self._lists.get(name), "abstractNumId")) not in self._kinds:
            return ""
        levels = {int(_attribute(each, "ilvl")): each for each in self._kinds[kind].iterfind("{*}lvl")}
        level, counts = int(depth or 0), self._counts[kind]
        if _value(levels.get(level), "numFmt", "bullet") == "bullet":
            return ""
        counts[level] = counts[level] + 1 if level in counts else int(_value(levels[level], "start") or 1)
        for override in () if (name, level) in self._begun else self._lists[name].iterfind("{*}lvlOverride"):
            if _attribute(override, "ilvl") == str(level) and (start := _value(override, "startOverride")):
                counts[level] = int(start)
        self._begun.add((name, level))
        for deeper in [each for each in counts if each > level]:
            del counts[deeper]

        def number(slot: re.Match[str]) -> str:
            outer = int(slot[1]) - 1
            return _numeral(counts.get(outer, 1), _value(levels.get(outer), "numFmt"))

        return re.sub(r"%(\d)", number, _value(levels[level], "lvlText", f"%{level + 1}."))


def _numeral(count: int, form: str) -> str:
    text = str(count)
    if form.endswith("Letter") and 0 < count < 1000:
        text = chr(ord("a") + (count - 1) % 26) * ((count + 25) // 26)
    elif form.endswith("Roman") and 0 < count < 4000:
        text = ""
        for letters, worth in zip(_ROMAN, _ROMAN_WORTHS, strict=True):
            times, count = divmod(count, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
