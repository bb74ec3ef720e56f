"""The text and the files that a reader sees, wherever in a message Discord keeps them. No I/O."""

from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from scrubjay.text.json_text import Json

_BUTTON = 2
_MENUS = {3, 5, 6, 7, 8}


def visible_text(raw: Json) -> str:
    return "\n".join(filter(None, _text(raw)))


def forwards(raw: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in raw.get("message_snapshots") or []]


def visible_files(raw: Json) -> list[Json]:
    """As Discord's attachment objects. One that an embed or a component shows is not among `attachments`."""
    files = [
        *(raw.get("attachments") or []),
        *(file for each in forwards(raw) for file in visible_files(each)),
    ]
    shown = [media for embed in raw.get("embeds") or [] for media in _pictures(embed)]
    for component in _flat(raw.get("components")):
        named = {key: component[key] for key in ("name", "size") if component.get(key)}
        shown += [component[key] | named for key in ("file", "media") if component.get(key)]
    known = {_address(file) for file in files}
    for media in shown:
        if (address := _address(media)) and address not in known and not address.startswith("attachment:"):
            known.add(address)
            name = media.get("name") or unquote(address.rpartition("/")[2]) or "image"
            # What was not uploaded is fetched from Discord's own copy, never from where it points.
            url = media["url"] if media.get("attachment_id") else media.get("proxy_url") or media["url"]
            files.append(media | {"filename": name, "url": url})
    return files


def emoji_of(emoji: Json) -> str:
    # A custom emoji that was deleted has no name.
    return f":{emoji.get('name') or 'emoji'}:" if emoji.get("id") else emoji["name"]


def _text(raw: Json) -> Iterator[str | None]:
    yield raw.get("content")
    yield from (f"(forwarded) {visible_text(each)}" for each in forwards(raw))
    for file in raw.get("attachments") or []:
        yield file.get("description") and f"(description of {file['filename']}) {file['description']}"
    for embed in raw.get("embeds") or []:
        yield from _embed_text(embed, raw.get("content") or "")
    yield from map(_component_text, _flat(raw.get("components")))
    if poll := raw.get("poll"):
        yield f"(poll) {_labelled(poll['question'])}"
        votes = {each["id"]: each["count"] for each in (poll.get("results") or {}).get("answer_counts") or []}
        for answer in poll.get("answers") or []:
            count = votes.get(answer.get("answer_id"))
            yield f"- {_labelled(answer['poll_media'])}" + f" (votes: {count})" * bool(count)
    yield from (f"(sticker) {each['name']}" for each in raw.get("sticker_items") or raw.get("stickers") or [])
    if raw.get("activity"):
        yield _words("(invitation to an activity)", (raw.get("application") or {}).get("name"))
    if raw.get("shared_client_theme"):
        yield "(shared theme)"


def _embed_text(embed: Json, content: str) -> Iterator[str | None]:
    yield from ((embed.get(key) or {}).get("name") for key in ("provider", "author"))
    yield embed.get("title")
    yield None if (embed.get("url") or "") in content else embed["url"]
    yield embed.get("description")
    yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields") or [])
    for kind in "image", "thumbnail", "video":
        if media := embed.get(kind):
            yield _words(f"({kind})", media.get("description"))
    yield from map(_component_text, _flat(embed.get("components")))
    yield _words((embed.get("footer") or {}).get("text"), embed.get("timestamp"))


def _pictures(embed: Json) -> list[Json]:
    """A thumbnail is decoration, except where the link is to the picture itself."""
    picture = embed.get("image") or (embed.get("type") == "image" and embed.get("thumbnail"))
    return [picture] if picture else []


def _flat(components: Iterable[Json] | None) -> Iterator[Json]:
    """In reading order, with a gallery's items and a menu's options."""
    for component in components or []:
        yield component
        for key in "components", "items", "options":
            yield from _flat(component.get(key))
        yield from _flat(filter(None, [component.get("accessory"), component.get("component")]))


def _component_text(component: Json) -> str:
    kind = component.get("type")
    mark = "(button)" if kind == _BUTTON else "(menu)" if kind in _MENUS else ""
    mark = "(image)" if component.get("media") else "(chosen)" if component.get("default") else mark
    shown = (component.get(key) for key in ("content", "placeholder", "description", "url"))
    return _words(mark, _labelled(component), *shown)


def _labelled(part: Json) -> str:
    return _words(part.get("emoji") and emoji_of(part["emoji"]), part.get("label"), part.get("text"))


def _address(file: Json) -> str:
    return str(file.get("url") or "").partition("?")[0]


def _words(*words: str | None) -> str:
    return " ".join(filter(None, words))
