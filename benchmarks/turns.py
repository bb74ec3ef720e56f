"""A warm turn, and eight at once, beside bare Letta streams.

The first is also timed on an App Server, and with three MCP servers that are set up and not used.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig import ANSWER, asker, mebibytes, rig, shown_after
from benchmarks.rounds import interleaved, report, report_limit
from scrubjay.models.app_server.connection import connected
from scrubjay.models.letta_rest.state import AgentState
from tests.acting.office import everywhere
from tests.extensions.servers import TIME_SERVER, Shop
from tests.letta_peer.agent import script
from tests.letta_peer.app_server import MODEL, AppServerUnderTest, app_server_peer
from tests.processes import wait_until

ROUNDS, ROUNDS_OF_EIGHT = 15, 7
DISCORD = "Discord /ask"


def first_words(bench, bot, server, bare, targets, **others):
    """Report both platforms. Returns the seconds of each round, for these and for other contenders."""
    ours = {DISCORD: asker(bench.discord, bot, 1), "Slack, new thread": asker(bench.slack, bot, 1)}
    contenders = {name: lambda ask=ask: ask().first_words for name, ask in (ours | others).items()}
    results = interleaved(ROUNDS, contenders | {"bare": bare}, warm_up=2)
    for name in ours:
        report(f"First words, 1 s model, {server}: {name}", results[name], results["bare"], targets)
    return results


def first_words_on_rest(bench, bot):
    git = {"command": sys.executable, "args": ["-m", "mcp_server_git"]}
    servers = {"time": TIME_SERVER, "git": git, "shop": bench.enter(Shop().serving()).entry}
    mcp = asker(bench.discord, bench.bot(**everywhere(bench.folder, **servers)), 1)
    conversation = bench.conversation()
    results = first_words(
        bench, bot, "REST", lambda: bench.bare_stream(conversation, 1)[0], (1.25, 1.15), mcp=mcp
    )
    offered = [
        {tool["function"]["name"].partition("__")[0] for tool in each.get("tools") or ()}
        for each in bench.letta.model.requests()
    ]
    assert sum(names >= servers.keys() for names in offered) >= ROUNDS
    report("  With three unused MCP servers, against none", results["mcp"], results[DISCORD], (1.05,))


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

    first_words(bench, bot, "App Server", bare, (1.2, 1.1))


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
    results = interleaved(ROUNDS_OF_EIGHT, {"ours": ours, "bare": bare, "blocks": bare_with_blocks})
    report("Eight turns in eight channels, 5 s model", results["ours"], results["bare"], (1.25, 1.1))
    report("  Bare streams that also find and attach a block", results["blocks"], results["bare"])
    report_limit("Worker with eight turns running", max(memory), "MiB", 256)


def main():
    with rig() as bench:
        bot = bench.bot()
        first_words_on_rest(bench, bot)
        eight_turns(bench, bot)
        first_words_on_app_server(bench)


if __name__ == "__main__":
    main()
