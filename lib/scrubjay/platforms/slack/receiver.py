"""What the webhook queued, as an Incoming, a Command or a Revision."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cache

from scrubjay.core.chat import Command, Incoming, Message, Person, Revision
from scrubjay.core.commands import COMMANDS, Given
from scrubjay.core.json_text import Json
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import PlatformError, Unavailable, read_each
from scrubjay.platforms.slack.access import People
from scrubjay.platforms.slack.api import SlackApi
from scrubjay.platforms.slack.blocks import visible_markup
from scrubjay.platforms.slack.files import described
from scrubjay.platforms.slack.layout import is_follow_up, thread_and_target
from scrubjay.platforms.slack.messages import (
    Names,
    channel_of,
    date_of,
    mentioned_ids,
    message_of,
    read_markup,
)
from scrubjay.platforms.slack.surfaces import SPARES_URL
from scrubjay.platforms.slack.webhook import URL, command_in, question_in
from scrubjay.platforms.webhook import require


class Receiver:
    def __init__(self, api: SlackApi, people: People, directory: Directory) -> None:
        self._api, self._people = api, people
        self._names = Names(people.person, directory.channel_name)

    def receive(self, payload: Json) -> Incoming | Command | Revision | None:
        if "command" in payload:
            return self._slash(payload)
        if "click" in payload:
            return self._click(payload)
        if payload["event"].get("subtype") in ("message_changed", "message_deleted"):
            return self._revision(payload)
        return self._message(payload)

    def _text(self, markup: str) -> tuple[str, tuple[Person, ...]]:
        return read_markup(markup, self._people.bot().id, self._names)

    def read(self, raws: list[Json]) -> list[Message]:
        """Read messages, oldest first and each once, since every page of a thread repeats its root."""
        ids = {user for raw in raws if isinstance(user := raw.get("user"), str)}
        with ThreadPoolExecutor(8) as pool:
            authors = {user: pool.submit(self._names.person, user) for user in ids}
        names = self._names._replace(
            person=lambda user: authors[user].result() if user in authors else self._names.person(user)
        )
        bot, bot_id = self._people.bot(), self._api.identity().get("bot_id", "")

        def read(raw: Json) -> Message | None:
            message = message_of(raw, bot, bot_id, names)
            # A file is logged by its turn, where a purge can trace it, and a card is not logged.
            return None if message and message.is_own and is_follow_up(raw) else message

        messages = read_each(read, raws)
        return sorted({m.ts: m for m in messages}.values(), key=lambda message: message.order)

    def _message(self, envelope: Json) -> Incoming | Command | None:
        event = envelope["event"]
        messages = self.read([described(self._api, event)])
        if not messages or messages[0].is_own:
            return None
        message, is_dm = messages[0], event.get("channel_type") == "im"
        bot_id = self._people.bot().id
        team, is_shared = event.get("user_team") or event.get("team"), envelope.get("is_ext_shared_channel")
        is_judged = not message.is_bot and (team or is_shared)
        typed = self._text(event.get("text") or "")[0]
        incoming = Incoming(
            typed=None if typed == message.text else typed,
            channel=channel_of(event["channel"], self._installed_in(envelope), is_dm),
            message=message,
            mentions_bot=bot_id in mentioned_ids(event.get("text") or visible_markup(event)),
            replies_to_bot=event.get("parent_user_id") == bot_id,
            answer_thread=message.thread,
            may_lack_files=not event.get("files")
            and (event["type"] == "app_mention" or event.get("subtype") == "thread_broadcast"),
            outside_team=self._people.outside_team(message.author.id, team, lambda: True)
            if is_judged
            else None,
        )
        # What somebody forwards or pastes gives no command.
        if typed and not message.is_bot and (is_dm or incoming.mentions_bot):
            # Alone in a DM, "new" is more likely an answer to a question.
            is_plain_word = not incoming.mentions_bot and message.text.lower() == "new"
            if (given := command_in(message.text)) and not is_plain_word:
                return _command(given, incoming)
            question, private = question_in(message.text)
            if question and private:
                asked = message.model_copy(update={"text": question})
                own = incoming.typed and question_in(typed)[0]
                return incoming.model_copy(update={"message": asked, "private": True, "typed": own})
        return (
            incoming if is_dm else incoming.model_copy(update={"answer_thread": message.thread or message.ts})
        )

    def _revision(self, envelope: Json) -> Revision | None:
        event = envelope["event"]
        channel = channel_of(
            event["channel"], self._installed_in(envelope), event.get("channel_type") == "im"
        )
        date = date_of(event["ts"])
        if event["subtype"] == "message_deleted":
            return Revision(channel=channel, ts=event["deleted_ts"], text=None, date=date)
        # Deleting a message that has replies leaves a tombstone in its place.
        if event["message"].get("subtype") == "tombstone":
            return Revision(channel=channel, ts=event["message"]["ts"], text=None, date=date)
        messages = self.read([event["message"]])
        if not messages or messages[0].is_own:
            return None
        return Revision.to(messages[0], channel, date)

    def _slash(self, payload: Json) -> Incoming | Command:
        form = payload["command"]
        given = command_in(form.get("text", ""))
        incoming = self._interaction(form, given.name if given else payload["prompt"], payload["received"])
        if given:
            return _command(given._replace(argument=self._text(given.argument)[0]), incoming)
        return incoming.model_copy(update={"private": payload["private"]})

    def _click(self, payload: Json) -> Command:
        click = payload["click"]
        thread, target = thread_and_target(click["value"])
        incoming = self._interaction(click, click["action_id"], payload["received"])
        if COMMANDS[click["action_id"]].settles:
            route = incoming.reply_route | {SPARES_URL: True, "card": click.get("message_ts")}
            route |= {"clicker": click["user_id"], "clicked_in": click["channel_id"]}
        else:
            # What answers a confirmation takes its place, so that its button cannot be pressed again.
            route = incoming.reply_route | {"replace": not COMMANDS[click["action_id"]].keeps_message}
        message = incoming.message.model_copy(update={"thread": thread})
        changes = {"message": message, "answer_thread": thread, "reply_route": route}
        return _command(Given(click["action_id"], target=target), incoming.model_copy(update=changes))

    def _interaction(self, form: Json, markup: str, received: float) -> Incoming:
        require(f"({URL})?", response_url=form.get("response_url") or "")
        text, mentions = self._text(markup)
        author = self._people.person(form["user_id"])
        if author.name == author.id:
            author = Person(id=author.id, name=form.get("user_name") or author.id)
        channel, identity = form["channel_id"], self._api.identity()
        info = cache(lambda: self._channel_info(channel))
        may_be_dm = form.get("channel_name") == "directmessage" or channel.startswith("D")
        team = (identity.get("is_enterprise_install") and form.get("team_id")) or identity["team_id"]
        # A command's team_id can be the channel's, so it never vouches for the person.
        their_team = form.get("user_team") or (form.get("team_id") if form.get("team_id") != team else None)
        return Incoming(
            channel=channel_of(channel, team, may_be_dm and bool(info().get("is_im"))),
            message=Message(
                ts=form["trigger_id"],
                date=datetime.fromtimestamp(received, UTC),
                author=author,
                text=text,
                mentions=mentions,
                is_command=True,
            ),
            mentions_bot=True,
            outside_team=self._people.outside_team(
                author.id, their_team, lambda: bool(info().get("is_ext_shared"))
            ),
            reply_route={"url": form["response_url"]} if form.get("response_url") else {},
        )

    def _channel_info(self, channel: str) -> Json:
        """Look up a channel. Empty where the bot cannot, as for a command in a DM between two people."""
        try:
            return dict(self._api.get("conversations.info", channel=channel)["channel"])
        except Unavailable:
            raise
        except PlatformError:
            return {}

    def _installed_in(self, envelope: Json) -> str:
        # In a shared channel, the envelope's own team may be another company's.
        installation = (envelope.get("authorizations") or [{}])[0]
        return str(
            installation.get("team_id")
            or installation.get("enterprise_id")
            or self._api.identity()["team_id"]
        )


def _command(given: Given, incoming: Incoming) -> Command:
    return Command.model_validate({**given._asdict(), "incoming": incoming})
