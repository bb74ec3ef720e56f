"""The Slack stand-in's native streaming. A message's `text` is everything streamed into it so far."""

from tests.standins.slack_api import PING, SlackApi, error
from tests.standins.slack_world import is_reply


class SlackStreams(SlackApi):
    def _start_stream(self, call, given):
        channel = self._find(given.get("channel"), "write")
        root = self.history[channel].get(given.get("thread_ts"))
        if not root or is_reply(root):
            raise error("invalid_thread_ts", "a stream needs the ts of a thread's root")
        for name in ("recipient_user_id", "recipient_team_id"):
            if self.channel_type(channel) != "im" and not given.get(name):
                raise error(f"missing_{name}", f"a stream in a channel needs {name}")
        mode = "chunks" if given.get("chunks") else "markdown_text"
        text, blocks = self._grown(call, given, mode, "")
        message = self.say(channel, self.bot_user_id, text, root["ts"], blocks=blocks)
        self.streams[channel, message["ts"]] = mode
        self.statuses.pop((channel, root["ts"]), None)
        return {"channel": channel, "ts": message["ts"]}

    def _append_stream(self, call, given):
        if not (given.get("chunks") or given.get("markdown_text")):
            raise error("no_text", "an empty append")
        return self._extend(call, given)

    def _stop_stream(self, call, given):
        result = self._extend(call, given)
        del self.streams[result["channel"], result["ts"]]
        return result

    def _extend(self, call, given):
        message = self._own_message(given, "message_not_owned_by_app")
        if not (mode := self.streams.get((message.channel, message["ts"]))):
            raise error("message_not_in_streaming_state")
        text, blocks = self._grown(call, given, mode, message.text)
        message.update(text=text, blocks=message["blocks"] + blocks)
        message.revise(text)
        return {"channel": message.channel, "ts": message["ts"]}

    def _grown(self, call, given, mode, text):
        """The message's whole text after this call, and the blocks that the call adds."""
        if given.get("markdown_text" if mode == "chunks" else "chunks"):
            raise error("streaming_mode_mismatch", "a stream keeps to chunks or to markdown_text")
        chunks = given.get("chunks") or [{"type": "markdown_text", "text": given.get("markdown_text", "")}]
        text += "".join(chunk["text"] for chunk in chunks if chunk["type"] == "markdown_text")
        if len(text) > 12_000:
            raise error("msg_too_long", f"the stream has {len(text)} characters, over 12,000")
        if PING.search(text):
            self.violation(call, "the streamed text adds up to a raw mention")
        blocks = [block for chunk in chunks if chunk["type"] == "blocks" for block in chunk["blocks"]]
        if blocks:
            self._checked(call, {"blocks": blocks})
        return text, blocks
