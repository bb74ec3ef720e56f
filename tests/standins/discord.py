"""A stand-in for Discord.

    with Discord() as discord:  # start the product with discord.env
        channel, ada = discord.channel(), discord.user("ada")
        discord.say(channel, ada, "earlier chatter")
        interaction = discord.ask(channel, ada, "hello?")
        discord.deliver(f"{product_url}/discord", interaction)
        ...
        assert [message.text for message in discord.answer(interaction)] == ["Hello!"]
        assert discord.violations == []

Builders are in discord_world (`attachment`, `edit` and `react` among them), routes in discord_api and
discord_account, faults in server. Tests may set `limits`, `message_content_intent` and `ack_seconds`. To
take history away from the bot:
`discord.overwrite(channel, discord.bot_id, deny=READ_MESSAGE_HISTORY)`.
When DISCORD_OPENAPI names Discord's OpenAPI file, every request is checked against it too.
"""

import json
import secrets
import time

from nacl.signing import SigningKey

from tests.standins.discord_api import DiscordApi, Webhook
from tests.standins.discord_world import timestamp as created_at
from tests.standins.server import Call, Refusal, post

OPTION_TYPES = {str: 3, int: 4, bool: 5}


class Discord(DiscordApi):
    def __init__(self):
        super().__init__()
        self._key = SigningKey.generate()
        self.public_key = self._key.verify_key.encode().hex()
        self.ack_seconds = None  # Discord's is 3; off by default, so that a busy machine fails no test

    @property
    def env(self):
        return {
            "DISCORD_API_BASE": self.url + self.prefix,
            "DISCORD_APP_ID": self.app_id,
            "DISCORD_PUBLIC_KEY": self.public_key,
            "DISCORD_TOKEN": self.token,
        }

    def ask(self, channel, user, prompt, private=False, file=None, **keywords):
        """An /ask interaction, with a `file` from `attachment`. Takes the keywords of `command`."""
        options = {"prompt": prompt} | ({"private": True} if private else {})
        interaction = self.command(channel, user, "ask", options, **keywords)
        if file:
            interaction["data"]["options"].append({"name": "file", "type": 11, "value": file["id"]})
            interaction["data"]["resolved"] = {"attachments": {file["id"]: file}}
        return interaction

    def ask_about(self, message, user, name="Ask Scrubjay", **keywords):
        """The interaction for an entry in a message's menu."""
        data = {"id": self.snowflake(), "type": 3, "name": name, "target_id": message["id"]}
        data["resolved"] = {"messages": {message["id"]: dict(message)}}
        return self.command(message["channel_id"], user, "menu", data=data, **keywords)

    def buttons(self, message):
        return [button for row in message["components"] for button in row["components"]]

    def click(self, message, user, label=None, **keywords):
        """The interaction for a click on this button, or the only one. Its reply is in `answer`."""
        (button,) = (each for each in self.buttons(message) if label in (None, each["label"]))
        data = {"component_type": 2, "custom_id": button["custom_id"]}
        fields = {"type": 3, "data": data, "message": dict(message)}
        owners = message.get("interaction_metadata", {}).get("authorizing_integration_owners")
        fields |= {"authorizing_integration_owners": owners} if owners else {}
        return self.command(message["channel_id"], user, "click", **fields, **keywords)

    def event(self, message, kind="MESSAGE_CREATE"):
        """The gateway event for a message, as the relay posts it. MESSAGE_UPDATE follows `edit`."""
        with self.lock:
            guild = self.channels[message["channel_id"]].get("guild_id")
            where = {"guild_id": guild} if guild else {}
            if kind == "MESSAGE_DELETE":
                return {"t": kind, "d": {"id": message["id"], "channel_id": message["channel_id"], **where}}
            if guild:
                where["member"] = {"nick": None, "roles": self.roles_of(guild, message["author"]["id"])}
            return {"t": kind, "d": self._as_seen(message) | where}

    def rename(self, thread, name):
        """Rename a thread, and return the gateway event for that."""
        assert 1 <= len(name) <= 100
        self.channels[thread]["name"] = name
        return {"t": "THREAD_UPDATE", "d": dict(self.channels[thread])}

    def command(self, channel, user, name, options=None, user_install=False, age=0, **fields):
        """The interaction for a command such as "memory show", made `age` seconds ago."""
        name, *subcommands = name.split()
        given = [
            {"name": key, "type": OPTION_TYPES[type(value)], "value": value}
            for key, value in (options or {}).items()
        ]
        for subcommand in reversed(subcommands):
            given = [{"name": subcommand, "type": 1, "options": given}]
        place = self.channels[channel]
        guild = place.get("guild_id")
        interaction = {
            "id": self.snowflake(age),
            "type": 2,
            "version": 1,
            "application_id": self.app_id,
            "token": secrets.token_urlsafe(96),
            "data": {"id": self.snowflake(), "type": 1, "name": name} | ({"options": given} if given else {}),
            "channel_id": channel,
            # The partial channel has no overwrites, so it cannot tell whether the place is public.
            "channel": {key: value for key, value in place.items() if key != "permission_overwrites"},
            "app_permissions": str(self.permissions(channel, self.bot_id)),
            "authorizing_integration_owners": {"1": user} if user_install else {"0": guild or "0"},
            "context": 0 if guild else 1,
            "locale": "en-US",
            "entitlements": [],
            "attachment_size_limit": 10 * 1024 * 1024,
        }
        if guild:
            member = {
                "user": self.users[user],
                "nick": None,
                "roles": self.roles_of(guild, user),
                "permissions": str(self.permissions(channel, user)),
                "joined_at": created_at(guild),
            }
            interaction.update(guild_id=guild, guild={"id": guild, "features": []}, member=member)
        else:
            interaction["user"] = self.users[user]
        interaction.update(fields)
        self.webhooks[interaction["token"]] = Webhook(interaction)
        return interaction

    def sign(self, payload, timestamp=None):
        """The body and headers of a signed request."""
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        timestamp = str(int(time.time()) if timestamp is None else timestamp)
        return body, {
            "Content-Type": "application/json",
            "X-Signature-Timestamp": timestamp,
            "X-Signature-Ed25519": self._key.sign(timestamp.encode() + body).signature.hex(),
        }

    def deliver(self, url, interaction):
        """POST the interaction, apply the callback in the response, and return the response."""
        response = post(url, *self.sign(interaction))
        if interaction.get("token") not in self.webhooks:
            return response
        if self.ack_seconds and (took := response.elapsed.total_seconds()) > self.ack_seconds:
            self.violations.append(f"acknowledged after {took:.1f} s")
            self.expire(interaction)
        elif response.status_code == 200:
            self.acknowledge(interaction, response.json())
        return response

    def acknowledge(self, interaction, callback=None):
        """Apply a callback (by default a public defer), for tests that do not go through `deliver`."""
        call = Call("RESPONSE", "", "to the interaction", {}, {}, b"", callback or {"type": 5}, 0)
        with self.lock:
            try:
                self._callback(call, interaction["id"], interaction["token"])
            except Refusal as refusal:
                if refusal.violation:
                    self.violation(call, refusal.violation)

    def answer(self, interaction, deleted=False):
        """The messages sent with the interaction's token, in order, ephemeral ones included."""
        with self.lock:
            return [m for m in self.webhooks[interaction["token"]].messages if deleted or not m.deleted]

    def expire(self, interaction):
        """End the token's 15 minutes now."""
        self.webhooks[interaction["token"]].expired = True
