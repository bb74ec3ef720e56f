"""Who someone is: their name, their company, their standing, their time zone and their user groups."""

import threading
from collections.abc import Callable
from contextlib import suppress

from cachetools import TTLCache, cached

from scrubjay.chat import Person
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.slack.api import SlackApi
from scrubjay.platforms.slack.messages import person_of
from scrubjay.text.json_text import SHAPE_ERRORS, Json
from scrubjay.text.time_zones import zone_named

UNKNOWN_TEAM = "unknown"
FRESH_SECONDS = 300
"""How long a member who is made a guest may still count as a member."""


class People:
    def __init__(self, api: SlackApi, directory: Directory, identity: Callable[[], Json]) -> None:
        self._api = api
        self._directory = directory
        self._identity = identity
        self._user = cached(TTLCache(10_000, ttl=FRESH_SECONDS), condition=threading.Condition())(
            self._fetch_user
        )
        self._groups = cached(TTLCache(1, ttl=60), condition=threading.Condition())(self._fetch_groups)
        # Also keeps a failed lookup, so that one turn does not wait for it twice.
        self._profile = cached(TTLCache(10_000, ttl=10), condition=threading.Condition())(
            self._user_or_nothing
        )

    def bot(self) -> Person:
        return Person(id=self._identity()["user_id"], name=self._identity().get("user") or "scrubjay")

    def person(self, user_id: str) -> Person:
        with suppress(PlatformError):
            return self._directory.person(user_id) or person_of(self._user(user_id))
        return Person(id=user_id, name=user_id)

    def time_zone(self, user_id: str) -> str:
        name = self._profile(user_id).get("tz")
        return zone.key if isinstance(name, str) and (zone := zone_named(name)) else ""

    def is_restricted(self, user_id: str) -> bool:
        user = self._profile(user_id)
        return not user or any(
            map(user.get, ("is_restricted", "is_ultra_restricted", "is_stranger", "deleted"))
        )

    def groups_of(self, user_id: str) -> set[str]:
        return {group["id"] for group in self._groups() if user_id in (group.get("users") or ())}

    def outside_team(self, user_id: str, team: str | None, is_shared: Callable[[], bool]) -> str | None:
        """The person's team, unless it is ours. `team` is what the payload says, where it does."""
        enterprise = self._identity().get("enterprise_id")
        ours = {self._identity().get("team_id"), enterprise} - {None, ""}
        if team in ours:
            return None
        if team and not enterprise:
            return team
        try:
            user = self._user(user_id)
        except PlatformError as error:
            if not (team or is_shared()):
                return None
            if isinstance(error, Unavailable):
                raise
            return team or UNKNOWN_TEAM
        employer = (user.get("enterprise_user") or {}).get("enterprise_id") or user.get("enterprise_id")
        team = team or user.get("team_id")
        if team in ours or employer in ours:
            return None
        return team or (UNKNOWN_TEAM if is_shared() else None)

    def _user_or_nothing(self, user_id: str) -> Json:
        with suppress(PlatformError, *SHAPE_ERRORS):
            return self._user(user_id)
        return {}

    def _fetch_user(self, user_id: str) -> Json:
        return dict(self._api.get("users.info", user=user_id)["user"])

    def _fetch_groups(self) -> list[Json]:
        try:
            return list(self._api.get("usergroups.list", include_users=True)["usergroups"])
        except PlatformError as error:
            if error.code in ("missing_scope", "plan_upgrade_required", "paid_teams_only"):
                return []
            raise
