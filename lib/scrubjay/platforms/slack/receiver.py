"""What the webhook queued, as an Incoming, a Command or a Revision."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache

from scrubjay.chat import Command, Incoming, Message, Person, Revision
from scrubjay.commands import COMMANDS, Given
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.slack.api import SlackApi
from scrubjay.platforms.slack.buttons import thread_and_target
from scrubjay.platforms.slack.files import described
from scrubjay.platforms.slack.markup import visible_markup
from scrubjay.platforms.slack.messages import channel_of, date_of, mentioned_ids
from scrubjay.platforms.slack.people import People
from scrubjay.platforms.slack.reader import Reader
from scrubjay.platforms.slack.responses import SPARES_URL
from scrubjay.platforms.slack.webhook import URL
from scrubjay.platforms.slack.words import command_in, question_in
from scrubjay.platforms.webhook import require
from scrubjay.text.json_text import Json


class Receiver:
    def __init__(self, api: SlackApi, reader: Reader, people: People, identity: Callable[[], Json]) -> None:
        self._api = api
        self._reader = reader
        self._people = people
        self._identity = identity

    def receive(self, payload: Json) -> Incoming | Command | Revision | None:
        if "command" in payload:
            return self._slash(payload)
        if "click" in payload:
            return self._click(payload)
        if payload["event"].get("subtype") in ("message_changed", "message_deleted"):
            return self._revision(payload)
        return self._message(payload)

    def _message(self, envelope: Json) -> Incoming | Command | None:
        event = envelope["event"]
        messages = self._reader.messages([described(self._api, event)])
        if not messages or messages[0].is_own:
            return None
        message, is_dm = messages[0], event.get("channel_type") == "im"
        bot_id = self._people.bot().id
        team, is_shared = event.get("user_team") or event.get("team"), envelope.get("is_ext_shared_channel")
        is_judged = not message.is_bot and (team or is_shared)
        typed = self._reader.text(event.get("text") or "")[0]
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
        messages = self._reader.messages([event["message"]])
        if not messages or messages[0].is_own:
            return None
        return Revision.to(messages[0], channel, date)

    def _slash(self, payload: Json) -> Incoming | Command:
        form = payload["command"]
        given = command_in(form.get("text", ""))
        incoming = self._interaction(form, given.name if given else payload["prompt"], payload["received"])
        if given:
            return _command(given._replace(argument=self._reader.text(given.argument)[0]), incoming)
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
            route = incoming.reply_route | {"replace": click["action_id"] not in ("stop", "why")}
        message = incoming.message.model_copy(update={"thread": thread})
        changes = {"message": message, "answer_thread": thread, "reply_route": route}
        return _command(Given(click["action_id"], target=target), incoming.model_copy(update=changes))

    def _interaction(self, form: Json, markup: str, received: float) -> Incoming:
        require(f"({URL})?", response_url=form.get("response_url") or "")
        text, mentions = self._reader.text(markup)
        author = self._people.person(form["user_id"])
        if author.name == author.id:
            author = Person(id=author.id, name=form.get("user_name") or author.id)
        channel, identity = form["channel_id"], self._identity()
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
        """Empty where the bot cannot look, as in a DM between two people, where commands also work."""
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
            installation.get("team_id") or installation.get("enterprise_id") or self._identity()["team_id"]
        )


def _command(given: Given, incoming: Incoming) -> Command:
    return Command.model_validate({**given._asdict(), "incoming": incoming})
