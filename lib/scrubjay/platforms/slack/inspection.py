"""What the bot may do in a Slack channel, and whom it can notify there."""

from functools import cache

from scrubjay.core.chat import Channel, Person
from scrubjay.core.json_text import Json
from scrubjay.platforms.inspection import Room
from scrubjay.platforms.platform import PlatformError, retry_briefly_on
from scrubjay.platforms.slack.api import Allowance, SlackApi
from scrubjay.platforms.slack.messages import channel_of, person_of

_MEMBERS_TRIED = 20


class SlackInspector:
    def __init__(self, api: SlackApi, allowance: Allowance) -> None:
        self._api, self._allowance, self._get = api, allowance, cache(api.get)

    def room(self, channel_id: str) -> Room:
        info = self._get("conversations.info", channel=channel_id)["channel"]
        channel = channel_of(channel_id, self._api.identity()["team_id"], bool(info.get("is_im")))
        name = f"#{info.get('name') or channel_id}"
        if info.get("is_archived"):
            raise PlatformError(f"{name} is archived.")
        if not (channel.is_dm or info.get("is_member")):
            bot = self._api.identity().get("user")
            raise PlatformError(f"The bot is not in {name}. Type `/invite @{bot}` there.")
        return Room(channel, name)

    def has_helper(self, server: str, helper: str) -> bool:
        if helper.startswith("S"):
            return bool(self._group(helper))
        try:
            return not self._get("users.info", user=helper)["user"].get("deleted")
        except PlatformError as error:
            if error.code != "user_not_found":
                raise
            return False

    def why_not_notified(self, channel: Channel, helper: str) -> str:
        if not (helper.startswith("S") and (group := self._group(helper))):
            return ""
        name = f"The user group @{group.get('handle') or helper}"
        if group.get("date_delete"):
            return f"{name} is disabled. Enable it in Slack, or take it out of `helpers`."
        return "" if group.get("users") else f"{name} has no members."

    def reader(self, channel: Channel) -> Person:
        """A stream in a channel names its recipient, and in real use that is a person."""
        members = self._get("conversations.members", channel=channel.id, limit=_MEMBERS_TRIED)["members"]
        users = (self._get("users.info", user=each)["user"] for each in members)
        person = next((each for each in users if not (each.get("is_bot") or each.get("deleted"))), None)
        return person_of(person or self._get("users.info", user=self._api.identity()["user_id"])["user"])

    def after_stream(self, channel: Channel) -> list[str]:
        if self._allowance.may_stream(channel.id):
            return []
        return ["Slack would not stream there, so answers grow by an edit every few seconds."]

    def remove_upload(self, upload: str) -> None:
        retry_briefly_on(self._api.clock)(self._api.call, "files.delete", file=upload)

    def remove_thread(self, thread: Channel) -> str:
        """Do nothing, since a thread is only its messages."""
        return ""

    def _group(self, group_id: str) -> Json | None:
        groups = self._get("usergroups.list", include_users=True, include_disabled=True)["usergroups"]
        return next((each for each in groups if each["id"] == group_id), None)
