"""Give the bot the name and looks that the settings ask for. Discord rations such changes."""

import hashlib
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import filetype

from scrubjay.errors import ConfigError, ScrubjayError
from scrubjay.pages.download import DownloadError, get
from scrubjay.platforms.discord.api import USER_AGENT, DiscordApi
from scrubjay.platforms.upkeep import PROFILE
from scrubjay.settings import Profile
from scrubjay.storage.store import Store

MAX_AVATAR_BYTES = 8 * 1024 * 1024
_MAX_CHARACTERS = {"name": 32, "nickname": 32, "description": 400}
_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif"}


def apply_profile(
    api: DiscordApi, store: Store, profile: Profile, guild_ids: Callable[[], list[str]]
) -> list[str]:
    """A part that is not set is left as it is."""
    record = PROFILE.at(store, "discord")
    applied = record.read().digests
    problems = ["Discord shows profile.status only while `scrubjay relay` runs."] if profile.status else []

    @contextmanager
    def reported(part: str) -> Iterator[None]:
        try:
            yield
        except ScrubjayError as error:
            problems.append(f"Discord did not take profile.{part}. {error}")

    def change(key: str, value: str, send: Callable[[], object]) -> None:
        if len(value) > (most := _MAX_CHARACTERS.get(key.partition("/")[0], len(value))):
            raise ConfigError(f"Shorten it to {most} characters.")
        digest = hashlib.sha256(value.encode(errors="replace")).hexdigest()[:16]
        if value and applied.get(key) != digest:
            send()
            record.update(lambda saved: saved.digests.update({key: digest}))

    with reported("name"):
        change("name", profile.name, partial(api.call, "PATCH", "/users/@me", {"username": profile.name}))
    with reported("avatar"):
        # A file counts as changed when its bytes have, and a URL when its address has.
        is_file = profile.avatar and not profile.avatar.startswith(("https://", "data:"))
        avatar = _data_uri(_read(store, profile.avatar)) if is_file else profile.avatar
        change("avatar", avatar, partial(_set_avatar, api, avatar))
    with reported("description"):
        body = {"description": {"default": profile.description}}
        change("description", profile.description, partial(api.call, "PATCH", "/applications/@me", body))
    with reported("nickname"):
        for guild in guild_ids() if profile.nickname else []:
            with reported(f"nickname in server {guild}"):
                send = partial(api.call, "PATCH", f"/guilds/{guild}/members/@me", {"nick": profile.nickname})
                change(f"nickname/{guild}", profile.nickname, send)
    return problems


def _set_avatar(api: DiscordApi, avatar: str) -> None:
    image = avatar if avatar.startswith("data:") else _data_uri(_fetch(avatar))
    # Discord's OpenAPI file requires the name in every change.
    api.call("PATCH", "/users/@me", {"username": api.get("/users/@me")["username"], "avatar": image})


def _read(store: Store, path: str) -> bytes:
    try:
        stored = store.read(path.removeprefix("./"))
    except ValueError:
        stored = None
    if stored is None:
        raise ConfigError("Give an image's path within the workspace, a data: URI or an https URL.")
    return stored.data


def _fetch(url: str) -> bytes:
    image = bytearray()
    try:
        with get(url, lambda _: {"User-Agent": USER_AGENT}) as reply:
            if reply.status != 200:
                raise ConfigError(f"Its URL cannot be read (HTTP {reply.status}). Check the address.")
            for chunk in reply.chunks:
                image += chunk
                if len(image) > MAX_AVATAR_BYTES:
                    break
    except DownloadError as error:
        raise ConfigError(f"Its URL cannot be read. {error} Check the address.") from None
    return bytes(image)


def _data_uri(image: bytes) -> str:
    kind = filetype.guess_mime(image)
    if kind not in _IMAGE_TYPES or len(image) > MAX_AVATAR_BYTES:
        raise ConfigError(f"Use a PNG, JPEG or GIF of at most {MAX_AVATAR_BYTES >> 20} MiB.")
    return f"data:{kind};base64,{b64encode(image).decode()}"
