"""A warm turn, and eight at once, beside bare Letta streams. The first is also timed on an App Server."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig import ANSWER, interleaved, mebibytes, report, report_limit, rig, shown_after
from scrubjay.models.app_server.connection import connected
from scrubjay.models.letta_rest.state import AgentState
from tests.letta_peer.agent import script
from tests.letta_peer.app_server import MODEL, AppServerUnderTest, app_server_peer
from tests.processes import wait_until


def first_words(bench, bot, server, bare, targets):
    def ours(chat):
        channel, user = chat.channel(), chat.user()

        def run():
            seconds = shown_after(chat, bot, channel, user, 1)[0]
            bot.idle()
            return seconds

        return run

    contenders = {"Discord /ask": ours(bench.discord), "Slack, new thread": ours(bench.slack)}
    results = interleaved(15, contenders | {"bare": bare})
    for name in contenders:
        report(f"First words, 1 s model, {server}: {name}", results[name], results["bare"], targets)


def first_words_on_app_server(bench):
    """The bare stream has its socket open and its conversation made, with no tools."""
    server = bench.enter(app_server_peer())
    bot = bench.bot(**AppServerUnderTest(server).env)
    connection = bench.enter(connected(server.url, server.key))
    created = connection.ask("runtime_start", create_conversation={"body": {"model": MODEL, "system": ""}})
    name = created["conversation"]["id"]
    runtime = {"agent_id": None, "conversation_id": name}
    connection.ask("update_toolset", runtime=runtime, toolset_preference="none")

    def bare():
        start, times = time.monotonic(), []
        text = "hello" + script({"say": ANSWER, "sleep": 1})
        message = {"role": "user", "content": text, "client_message_id": str(start)}
        connection.ask("input", runtime=runtime, payload={"kind": "create_message", "messages": [message]})
        while (frame := connection.receive(start + 60))["type"] != "turn_finished":
            if frame["type"] == "stream_delta" and frame["delta"].get("message_type") == "assistant_message":
                times.append(time.monotonic() - start)
        return times[0]

    first_words(bench, bot, "App Server", bare, (1.2,))


def eight_turns(bench, bot):
    chat, memory = bench.discord, []
    places = [(chat.channel(), chat.user()) for _ in range(8)]
    conversations = [bench.conversation() for _ in range(8)]
    blocks = AgentState(bench.letta.client, bench.letta.id)

    def ours():
        with ThreadPoolExecutor(8) as pool:
            turns = [pool.submit(shown_after, chat, bot, *place, 5) for place in places]
            wait_until(
                lambda: memory.append(mebibytes(bot.process)) or all(t.done() for t in turns), every=0.5
            )
        bot.idle()
        return max(turn.result()[1] for turn in turns)

    def bare():
        with ThreadPoolExecutor(8) as pool:
            return max(pool.map(lambda conversation: bench.bare_stream(conversation, 5)[1], conversations))

    def holding_a_block(conversation, place):
        start = time.monotonic()
        (block,) = blocks.find([bench.letta.label("discord", place[1])]).values()
        blocks.attach(block.id)
        seconds = time.monotonic() - start + bench.bare_stream(conversation, 5)[1]
        blocks.detach(block.id)
        return seconds

    def bare_with_blocks():
        with ThreadPoolExecutor(8) as pool:
            return max(pool.map(holding_a_block, conversations, places))

    ours()  # Creates the blocks that the last contender looks up.
    results = interleaved(7, {"ours": ours, "bare": bare, "blocks": bare_with_blocks})
    report("Eight turns in eight channels, 5 s model", results["ours"], results["bare"], (1.25, 1.1))
    report("  Bare streams that also find and attach a block", results["blocks"], results["bare"])
    report_limit("Worker with eight turns running", max(memory), "MiB", 256)


if __name__ == "__main__":
    with rig() as bench:
        bot = bench.bot()
        conversation = bench.conversation()
        first_words(bench, bot, "REST", lambda: bench.bare_stream(conversation, 1)[0], (1.25, 1.15))
        eight_turns(bench, bot)
        first_words_on_app_server(bench)
