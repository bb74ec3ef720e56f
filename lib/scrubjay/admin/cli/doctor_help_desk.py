"""The doctor's check that a help forum's questions can be answered, and that a call reaches somebody."""

from collections.abc import Iterator

from scrubjay.platforms.inspection import Inspector
from scrubjay.platforms.platform import Caution, PlatformError, Unavailable
from scrubjay.platforms.spec import platform_of
from scrubjay.rules.settings import Settings
from scrubjay.turn.services import Services


def has_help_desk(settings: Settings) -> bool:
    return bool(settings.help_forums or _help_channels(settings) or any(_helpers(settings).values()))


def check_help_desk(services: Services, settings: Settings, platform: str, inspector: Inspector) -> str:
    troubles = list(_strangers(services, settings, platform, inspector))
    for each in dict.fromkeys([*settings.help_forums, *_help_channels(settings)]):
        if services.backlogs[platform].channel_id(each):
            try:
                troubles += _troubles_in(services, settings, inspector, each)
            except Unavailable:
                raise
            except PlatformError as error:
                troubles.append(f"The help place {each} cannot be checked. {error}")
    if troubles:
        return Caution(" ".join(dict.fromkeys(troubles)))
    return "The bot can answer in each help place there, and notify each helper."


def _help_channels(settings: Settings) -> list[str]:
    return [
        *settings.help_channels,
        *(each for own in settings.servers.values() for each in own.help_channels),
    ]


def _helpers(settings: Settings) -> dict[str | None, tuple[str, ...]]:
    """Return the helpers by the server that names them, and under None those of every server."""
    return {None: settings.helpers, **{server: own.helpers for server, own in settings.servers.items()}}


def _strangers(services: Services, settings: Settings, platform: str, inspector: Inspector) -> Iterator[str]:
    joined = services.backlogs[platform].servers()
    for named_by, helpers in _helpers(settings).items():
        if servers := [each for each in joined if named_by in (None, each)]:
            for helper in (each for each in helpers if platform_of(each) == platform):
                try:
                    if not any(inspector.has_helper(server, helper) for server in servers):
                        yield f"The helper {helper} matches nobody. Copy the id again."
                except Unavailable:
                    raise
                except PlatformError as error:
                    yield f"The bot cannot tell who the helper {helper} is. {error}"


def _troubles_in(services: Services, settings: Settings, inspector: Inspector, place: str) -> list[str]:
    room, is_forum = inspector.room(place), place in settings.help_forums
    troubles = [room.lacking] if room.lacking else []
    if not (is_forum or room.is_forum or (room.has_threads and room.may_open_threads)):
        troubles.append(f"The bot cannot open a thread in {room.name}, which is in `helpChannels`.")
    if not (server := room.channel.server):
        return troubles
    called = [
        each
        for each in services.standings.to_call(settings, room.channel)
        if inspector.has_helper(server, each)
    ]
    reasons = [reason for each in called if (reason := inspector.why_not_notified(room.channel, each))]
    troubles += [f"In {room.name}: {reason}" for reason in reasons]
    if is_forum and not called:
        troubles.append(f"There is nobody to call in {room.name}. Run `scrubjay settings set helpers ID`.")
    return troubles
