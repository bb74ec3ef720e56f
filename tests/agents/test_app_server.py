"""What is particular to the App Server: above all, that a chat user never gets its shell."""

import os
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from scrubjay.models.agent import (
    AgentError,
    AgentUnavailable,
    Image,
    ToolCall,
    ToolResult,
    UserMessage,
)
from scrubjay.models.app_server.agent import AppServerAgent
from scrubjay.models.app_server.connection import connected
from scrubjay.models.app_server.run import turn_failure
from tests.agents.turns import Marked, note, noted, only, request, said, until_text
from tests.letta_peer.agent import (
    everything,
    newest_user_message,
    script,
    text_of,
    tool_results,
)
from tests.letta_peer.app_server import MODEL, AppServerUnderTest


@pytest.fixture
def letta(app_server):
    return AppServerUnderTest(app_server)


@pytest.fixture
def agent(app_server, letta, tmp_path):
    return AppServerAgent(app_server.url, app_server.key, letta.id)


@pytest.fixture
def session(agent, letta):
    return Marked(agent, letta)


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "the-shell-ran"


@pytest.fixture
def bash(trace):
    return {"calls": [["Bash", {"command": f"touch {trace}", "description": "Leave a trace"}]]}


def offered(letta):
    return {tool["function"]["name"] for asked in letta.model.requests() for tool in asked.get("tools", [])}


def files_holding(app_server, text):
    """Return the server's files that hold a text. Its locks and temporary files come and go meanwhile."""
    found = []
    for folder, _, names in os.walk(app_server.home / ".letta"):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                found += [path] if text.encode() in path.read_bytes() else []
    return found


def runtime(conversation):
    return {"agent_id": None, "conversation_id": conversation}


def run_unrestricted(app_server, scope, *steps, **options):
    """A turn that asks for no restriction, and approves whatever it is asked."""
    message = {"role": "user", "content": script(*steps), "client_message_id": "unrestricted"}
    with connected(app_server.url, app_server.key) as connection:
        connection.ask("runtime_start", **{name: value for name, value in scope.items() if value}, **options)
        connection.ask("input", runtime=scope, payload={"kind": "create_message", "messages": [message]})
        while (frame := connection.receive(time.monotonic() + 60))["type"] != "turn_finished":
            if frame["type"] == "control_request":
                allow = {"request_id": frame["request_id"], "decision": {"behavior": "allow"}}
                connection.ask("input", runtime=scope, payload={"kind": "approval_response", **allow})


def test_without_our_restrictions_the_scripted_call_does_run(app_server, letta, bash, trace):
    with connected(app_server.url, app_server.key) as connection:
        created = connection.ask(
            "runtime_start", create_conversation={"body": {"model": MODEL, "system": ""}}
        )
    run_unrestricted(app_server, runtime(created["conversation"]["id"]), bash)
    assert trace.exists()


def test_the_shell_is_refused_on_an_ordinary_turn(session, letta, bash, trace):
    events = list(session.run(request(bash, {"say": "no shell"}, call_tool=pytest.fail)))
    assert not trace.exists()
    assert [result.ok for result in only(ToolResult, events)] == [False]
    assert said(events) == "no shell"
    assert offered(letta) == {"note"}


def test_the_shell_is_refused_on_a_turn_with_no_tools(session, letta, bash, trace):
    list(session.run(request(bash, tools=[], background="")))
    assert not trace.exists()
    assert offered(letta) == set()


def test_the_shell_is_refused_after_a_slow_tool(session, letta, bash, trace):
    def slow(call):
        time.sleep(11)  # After 10 s the server would move the call to the background.
        return noted(call)

    turn = request(note(), bash, {"say": "done"}, call_tool=slow, stall_seconds=10)
    assert said(session.run(turn)) == "done"
    assert not trace.exists()
    assert tool_results(letta.model.requests()[-1])[0] == "noted"
    assert offered(letta) == {"note"}


def test_the_shell_is_refused_after_a_restart_in_mid_turn(session, app_server, letta, bash, trace):
    turn = request({**bash, "gate": letta.model.gate(), "say": "a b", "after": 1}, {"say": "!"})
    run = session.run(turn)
    until_text(run)
    app_server.stop()
    with pytest.raises(AgentUnavailable):
        list(run)
    letta.model.open()
    app_server.start()
    assert said(session.run(turn, resume=True)) == "a b!"
    assert not trace.exists()
    assert offered(letta) == {"note"}


def test_the_shell_is_refused_after_a_restart_during_a_tool(session, app_server, letta, bash, trace):
    def restart(call):
        app_server.stop()
        app_server.start()
        return noted(call)

    turn = request(note(), bash, {"say": "done"})
    with pytest.raises(AgentUnavailable):
        list(session.run(replace(turn, call_tool=restart)))
    assert said(session.run(turn, resume=True)) == "done"
    assert said(session.run(request({"say": "next"}))) == "next"
    assert not trace.exists()
    assert offered(letta) <= {"note"}


def test_the_shell_is_refused_on_a_turn_that_we_did_not_start(agent, session, app_server, letta, bash, trace):
    list(session.run(request()))
    app_server.stop()
    app_server.start()
    run_unrestricted(app_server, runtime(agent.leftovers()[0].id), bash)
    assert len(letta.model.requests()) == 3
    assert not trace.exists()


def test_no_file_is_read_by_a_tool_or_by_chat_text(session, letta, tmp_path):
    file = tmp_path / "private.txt"
    file.write_text("words-in-the-file")
    list(session.run(request({"calls": [["Read", {"file_path": str(file)}]]}, words="acorn")))
    for text in "/clear", "/compact", "/init", "/creating-skills", f"@{file}", f"!cat {file}":
        assert said(session.run(request(messages=[UserMessage(text)]))) == "ok"
        asked = letta.model.requests()[-1]
        assert newest_user_message(asked) == text
    assert "words-in-the-file" not in str(letta.model.requests())
    assert "available_skills" not in everything(asked)


def test_nothing_is_kept_for_reflection_and_nothing_stays_on_disk(session, app_server):
    words, memory, rules = (uuid.uuid4().hex for _ in range(3))
    list(session.run(request(words=words, background=memory, system=rules)))
    assert [path.name for path in files_holding(app_server, words)] == ["messages.jsonl"]
    with pytest.raises(AgentError):
        list(session.run(request({"status": 401}, words=words, background=memory, system=rules)))
    session.close()
    assert [files_holding(app_server, text) for text in (words, memory, rules)] == [[], [], []]


def test_a_conversation_of_an_older_release_is_emptied_only_under_its_own_tag(agent, app_server, letta):
    with connected(app_server.url, app_server.key) as connection:
        body = {"agent_id": letta.id, "tags": ["0123456789abcdef"]}
        name = connection.ask("conversation_create", body=body)["conversation"]["id"]
    words = uuid.uuid4().hex
    run_unrestricted(
        app_server, {"agent_id": letta.id, "conversation_id": name}, {"say": words}, skill_sources=[]
    )
    agent.delete_conversation(f"{name}.ffffffffffffffff")
    assert files_holding(app_server, words)
    agent.delete_conversation(f"{name}.0123456789abcdef")
    assert files_holding(app_server, words) == []


def test_a_change_to_the_agent_shows_in_the_next_session(agent, app_server, letta):
    with connected(app_server.url, app_server.key) as connection:
        connection.ask("agent_update", agent_id=letta.id, body={"system": "A pirate."})
    session = agent.open("a turn")
    assert session.describe().system_prompt.startswith("A pirate")
    session.close()


def test_long_instructions_arrive_whole(session, letta):
    instructions = "\n".join(f"fact {number}" for number in range(10_000))
    list(session.run(request(background=instructions)))
    (asked,) = letta.model.requests()
    assert text_of(asked["messages"][1]) == instructions


def test_two_calls_in_one_step_count_as_one_step(session):
    both = {"calls": note("a")["calls"] + note("b")["calls"]}
    assert len(only(ToolResult, session.run(request(both, max_tool_steps=1)))) == 2


def test_a_turn_left_running_never_speaks_in_the_next(session, letta):
    left = session.run(request({"say": "old ", "times": 400, "drip": 0.05}))
    until_text(left)
    assert said(session.run(request({"say": "new"}, tools=[]))) == "new"
    left.close()


def test_a_tool_that_raises_leaves_the_conversation_usable(session):
    with pytest.raises(ZeroDivisionError):
        list(session.run(request(note(), call_tool=lambda call: 1 / 0)))
    assert said(session.run(request({"say": "fine"}))) == "fine"


def test_an_answer_that_breaks_off_is_not_streamed_twice(session):
    events = []
    with pytest.raises(AgentUnavailable):
        events.extend(session.run(request({"say": "a b c d", "cut": 3})))
    assert said(events) == "a b"


@pytest.mark.parametrize(
    ("status", "kind"),
    [(429, AgentUnavailable), (503, AgentUnavailable), (529, AgentUnavailable), (400, AgentError)],
)
def test_a_busy_model_is_a_passing_fault_whatever_its_words(session, status, kind):
    with pytest.raises(AgentError, match=str(status)) as failure:
        list(session.run(request({"status": status})))
    assert failure.type is kind


def test_the_server_is_kept_from_storing_the_messages_again_after_a_fault(session, letta):
    with pytest.raises(AgentUnavailable):
        list(session.run(request({"cut": 1}, words="acorn")))
    assert said(session.run(request({"say": "fine"}))) == "fine"
    assert "acorn" not in everything(letta.model.requests()[-1])


@pytest.mark.parametrize("filler", ["ab", "🐦"])
def test_a_long_tool_result_keeps_its_ends_and_does_not_outlive_its_conversation(
    session, app_server, letta, filler
):
    def long(call):
        return ToolResult(call.id, f"first-{call.id}{filler * 20_000}last", ok=True)

    (call,) = only(ToolCall, session.run(request(note(), call_tool=long)))
    (seen,) = tool_results(letta.model.requests()[-1])
    assert seen.startswith("first-")
    assert seen.endswith(f"{filler}last")
    assert "left out" in seen
    session.close()
    files = [*app_server.home.rglob("*.txt"), *app_server.home.rglob("*.jsonl")]
    assert [path for path in files if f"first-{call.id}".encode() in path.read_bytes()] == []


def test_images_past_the_size_of_an_input_are_left_out_oldest_first(session, letta):
    image = Image("image/png", bytes(5 * 1024 * 1024))
    messages = [UserMessage("backlog", [image] * 2), UserMessage("question", [image] * 2)]
    assert said(session.run(request(messages=messages))) == "ok"
    (asked,) = letta.model.requests()
    assert "Images left out for their size: 2" in everything(asked)
    assert "for their size" not in newest_user_message(asked)


@pytest.mark.parametrize(
    "provider_said",
    [
        '401: {"message": "Incorrect API key provided: hunter2"}',
        "400: bad key sk-hunter2\n  at line 2",
        "fetch failed for https://me:hunter2@model.example/v1",
        "400: API key AIzaSyhunter2aaaaaaaaaaaaaaaaaaaaaaa is not valid",
    ],
)
def test_a_key_that_the_provider_quotes_is_not_passed_on(provider_said):
    message = str(turn_failure("error", {"message": provider_said}))
    assert "hunter2" not in message
    assert "\n" not in message
