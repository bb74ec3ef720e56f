"""What every Agent does, against the real Letta servers and the scripted agent."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from scrubjay.models.agent import (
    AgentError,
    AgentUnavailable,
    Cancelled,
    ContextOverflow,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    ToolsUnsupported,
    TooManyToolSteps,
    Truncated,
    Usage,
    UserMessage,
)
from scrubjay.models.app_server.agent import AppServerAgent
from scrubjay.models.letta_rest.agent import RestAgent
from tests.agents.turns import Marked, note, noted, only, request, said, until_text
from tests.letta_peer.agent import (
    RestAgentUnderTest,
    everything,
    newest_user_message,
    text_of,
    tool_results,
)
from tests.letta_peer.app_server import AppServerUnderTest
from tests.processes import free_port, wait_until
from tests.scripted.agent import ScriptedAgent, ScriptedAgentUnderTest
from tests.tiers import on_server


@pytest.fixture(params=["scripted", on_server("rest"), on_server("app_server")])
def letta(request):
    if request.param == "scripted":
        return ScriptedAgentUnderTest()
    if request.param == "rest":
        return RestAgentUnderTest(request.getfixturevalue("peer"))
    return AppServerUnderTest(request.getfixturevalue("app_server"))


with_blocks = pytest.mark.parametrize("letta", ["scripted", on_server("rest")], indirect=True)


@pytest.fixture
def connect(letta):
    """Another client of the same agent, as a second process would have."""

    def connect(**changes):
        env = {**letta.env, **changes}
        settings = env["LETTA_BASE_URL"], env["LETTA_API_KEY"], env["LETTA_AGENT_ID"]
        if isinstance(letta, ScriptedAgentUnderTest):
            return ScriptedAgent(*settings, letta)
        if isinstance(letta, AppServerUnderTest):
            return AppServerAgent(*settings)
        return RestAgent(*settings)

    return connect


@pytest.fixture
def agent(connect):
    return connect()


@pytest.fixture
def session(agent, letta):
    return Marked(agent, letta)


@pytest.fixture
def gate(letta):
    yield letta.model.gate()
    letta.model.open()


def still_answers(session):
    return said(session.run(request({"say": "still here"}))) == "still here"


def test_text_arrives_while_the_model_is_still_writing(session, letta, gate):
    run = session.run(request({"say": "one two three four 🐦", "gate": gate, "after": 3}))
    first = until_text(run)
    letta.model.open()
    events = [first, *run]
    assert said(events) == "one two three four 🐦"
    assert len({text.message_id for text in only(Text, events)}) == 1


def test_reasoning_is_kept_apart_from_the_answer(session):
    events = list(session.run(request({"think": "let me see", "say": "yes"})))
    assert "".join(thought.delta for thought in only(Reasoning, events)) == "let me see"
    assert said(events) == "yes"


def test_the_tokens_of_every_model_call_are_reported(session):
    steps = {**note(), "prompt_tokens": 100}, {"say": "done", "prompt_tokens": 200, "cached_tokens": 90}
    usage = only(Usage, session.run(request(*steps)))
    assert sum(call.prompt_tokens for call in usage) == 300
    assert sum(call.completion_tokens for call in usage) == 10
    assert sum(call.cache_read_tokens for call in usage) == 90


def test_messages_reach_the_model_in_order_and_the_last_is_the_newest(session, letta):
    list(session.run(request(messages=[UserMessage("backlog"), UserMessage("question")])))
    (asked,) = letta.model.requests()
    assert "question" in newest_user_message(asked)
    assert "backlog" not in newest_user_message(asked)
    assert "backlog" in everything(asked)


def test_instructions_last_for_every_step_of_one_turn_only(session, letta):
    list(session.run(request(note(), {"say": "done"}, background="Ada keeps bees.")))
    list(session.run(request(background="Bob keeps goats.")))
    seen = [everything(asked) for asked in letta.model.requests()]
    assert ["Ada keeps bees." in text for text in seen] == [True, True, False]
    assert "Bob keeps goats." in seen[2]


def test_a_request_is_given_nothing_of_an_earlier_one(session, letta):
    list(session.run(request(words="acorn")))
    with pytest.raises(AgentError):
        list(session.run(request({"status": 401}, words="pelican")))
    list(session.run(request()))
    assert not re.search("acorn|pelican", everything(letta.model.requests()[-1]))


def test_the_request_is_the_whole_prompt_and_letta_adds_no_words(agent, session, letta):
    list(session.run(request(messages=[UserMessage("hello")], background="Ada keeps bees.")))
    (asked,) = letta.model.requests()
    *before, newest = map(text_of, asked["messages"])
    assert ("\n\n".join(before), newest) == (f"{letta.model.marker} Be brief.\n\nAda keeps bees.", "hello")
    assert asked["messages"][0]["role"] in ("system", "developer")
    assert [tool["function"]["name"] for tool in asked["tools"]] == ["note"]
    own = agent.describe().system_prompt
    assert letta.model.marker in own and "A friendly scrub jay." in own


def test_a_prompt_that_letta_finds_too_large_is_still_answered(session):
    assert said(session.run(request({"say": "full", "prompt_tokens": 127_000}))) == "full"


def test_closing_deletes_a_sessions_conversations_and_no_others(agent, session, letta):
    other = Marked(agent, letta, "another turn")
    for each in session, session, other:
        list(each.run(request()))
    assert len(agent.leftovers()) == 3
    session.close()
    session.close()
    other.close(keep=True)
    (left,) = agent.leftovers()
    assert abs(left.created - time.time()) < 300
    agent.delete_conversation(left.id)
    assert agent.leftovers() == []


def test_a_session_that_asked_nothing_leaves_nothing(agent, session):
    session.close(keep=True)
    assert agent.leftovers() == []


def test_resuming_a_turn_that_was_never_sent_or_was_deleted_runs_it(agent, session, letta):
    assert said(session.run(request({"say": "first"}), resume=True)) == "first"
    session.close()
    assert said(Marked(agent, letta).run(request({"say": "second"}), resume=True)) == "second"


def test_each_call_is_capped_at_the_turns_limit(session, letta):
    list(session.run(request(note(), {"say": "done"}, max_answer_tokens=123)))
    list(session.run(request(max_answer_tokens=456)))
    limits = [asked.get("max_completion_tokens") or asked["max_tokens"] for asked in letta.model.requests()]
    assert limits == [123, 123, 456]


def test_an_answer_that_is_cut_at_the_limit_says_so(session):
    events = list(session.run(request({"say": "delete all except", "finish": "length"})))
    assert (said(events), only(Truncated, events)) == ("delete all except", [Truncated()])
    assert only(Truncated, session.run(request())) == []


def test_a_model_that_refuses_tools_is_recognised(session, letta):
    letta.model.follow(no_tools=True)
    with pytest.raises(ToolsUnsupported):
        list(session.run(request()))
    assert said(session.run(request(tools=[], background="Ada keeps bees."))) == "ok"
    assert "Ada keeps bees." in everything(letta.model.requests()[-1])


def test_a_prompt_past_the_window_is_recognised_and_not_kept(session, letta):
    letta.model.follow(window=2000)
    with pytest.raises(ContextOverflow):
        list(session.run(request(words="long " * 2000)))
    assert still_answers(session)
    assert "long long" not in everything(letta.model.requests()[-1])


def test_two_steps_with_the_same_call_id_both_run_and_keep_their_outcomes(session, connect, letta):
    def refuse_b(call):
        return ToolResult(call.id, call.arguments, ok="b" not in call.arguments)

    steps = [note(text) | {"call_id": "call_0"} for text in "ab"]
    turn = request(*steps, {"say": "done"}, call_tool=refuse_b)
    first = list(session.run(turn))
    again = list(Marked(connect(), letta).run(replace(turn, call_tool=pytest.fail), resume=True))
    for events in first, again:
        calls, results = only(ToolCall, events), only(ToolResult, events)
        assert [json.loads(call.arguments)["text"] for call in calls] == ["a", "b"]
        assert calls[0].id != calls[1].id
        assert [(result.call_id, result.ok) for result in results] == [
            (calls[0].id, True),
            (calls[1].id, False),
        ]
        assert said(events) == "done"


def test_a_tool_is_called_and_the_model_sees_its_result(session, letta):
    events = list(session.run(request({"say": "wait", **note("é")}, {"say": "done"})))
    (call,), (result,) = only(ToolCall, events), only(ToolResult, events)
    assert (call.name, json.loads(call.arguments)) == ("note", {"text": "é"})
    assert result == ToolResult(call.id, "noted", ok=True)
    assert events.index(call) < events.index(result)
    assert "noted" in tool_results(letta.model.requests()[-1])[0]
    assert said(events) == "waitdone"
    assert len({text.message_id for text in only(Text, events)}) == 2


def test_a_failed_tool_does_not_end_the_turn(session, letta):
    def refuse(call):
        return ToolResult(call.id, "the book is full", ok=False)

    events = list(session.run(request(note(), {"say": "sorry"}, call_tool=refuse)))
    assert [result.ok for result in only(ToolResult, events)] == [False]
    assert "the book is full" in tool_results(letta.model.requests()[-1])[0]
    assert said(events) == "sorry"


def test_a_turn_may_use_all_of_its_tool_steps(session):
    assert said(session.run(request(note(), note(), {"say": "done"}, max_tool_steps=2))) == "done"


def test_a_tool_step_past_the_cap_is_not_run(session):
    calls = []

    def count(call):
        calls.append(call)
        return noted(call)

    with pytest.raises(TooManyToolSteps):
        list(session.run(request(*[note()] * 5, max_tool_steps=2, call_tool=count)))
    assert len(calls) == 2
    assert still_answers(session)


def test_a_run_can_be_stopped(session):
    run = session.run(request({"say": "word ", "times": 400, "drip": 0.05}))
    until_text(run)
    session.cancel()
    with pytest.raises(Cancelled):
        list(run)
    assert still_answers(session)


def test_stopping_an_idle_conversation_does_nothing(session):
    session.cancel()
    assert still_answers(session)


def test_a_stalled_run_is_given_up(session, letta, gate):
    with pytest.raises(AgentError) as failure:
        list(session.run(request({"say": "late", "gate": gate}, stall_seconds=2)))
    assert not isinstance(failure.value, AgentUnavailable | Cancelled)
    letta.model.open()
    assert still_answers(session)


@pytest.mark.parametrize("status", [400, 401])
def test_a_model_error_is_one_line(session, letta, status):
    with pytest.raises(AgentError) as failure:
        list(session.run(request({"status": status})))
    assert len(str(failure.value).splitlines()) == 1
    assert letta.env["LETTA_API_KEY"] not in str(failure.value)
    assert still_answers(session)


def test_check_describes_a_healthy_agent(agent, letta):
    assert agent.id == letta.id
    assert len(agent.check().splitlines()) == 1


@pytest.mark.parametrize(
    ("setting", "value"),
    [("LETTA_API_KEY", "wrong-key"), ("LETTA_AGENT_ID", "agent-00000000-0000-4000-8000-000000000000")],
)
def test_check_names_the_wrong_setting(connect, setting, value):
    with pytest.raises(AgentError, match=setting) as failure:
        connect(**{setting: value}).check()
    assert not isinstance(failure.value, AgentUnavailable)
    assert "wrong-key" not in str(failure.value)


def test_an_unreachable_server_is_a_passing_fault(connect, letta):
    scheme = letta.env["LETTA_BASE_URL"].partition(":")[0]
    with pytest.raises(AgentUnavailable, match="LETTA_BASE_URL"):
        connect(LETTA_BASE_URL=f"{scheme}://127.0.0.1:{free_port()}").check()


@with_blocks
def test_blocks_are_found_by_their_whole_label(agent, connect, letta):
    main, private, other = letta.label("slack", "U1"), letta.label("slack", "U1", "/D1"), letta.label("x", 2)
    assert agent.blocks.find([main, private]) == {}
    for label, value in (main, "likes tea 🍵\nand bees"), (private, "a secret"):
        block = agent.blocks.create(label)
        assert (block.label, block.value) == (label, "")
        agent.blocks.write(block, value)
    found = connect().blocks.find([main, private, other])
    assert {label: block.value for label, block in found.items()} == {
        main: "likes tea 🍵\nand bees",
        private: "a secret",
    }


@with_blocks
def test_a_persons_blocks_are_found_together_without_those_of_a_longer_id(agent, letta):
    theirs = [letta.label("slack", "U1"), letta.label("slack", "U1", "/D1")]
    for label in *theirs, letta.label("slack", "U12"), letta.label("discord", "U1"):
        agent.blocks.create(label)
    assert sorted(block.label for block in agent.blocks.find_under(theirs[0])) == theirs


@with_blocks
def test_a_deleted_block_is_gone_even_if_attached_and_may_be_deleted_again(agent, letta):
    block, other = (agent.blocks.create(letta.label("slack", user)) for user in ("U1", "U2"))
    agent.blocks.attach(block.id)
    agent.blocks.delete(block)
    agent.blocks.delete(block)
    agent.blocks.detach(block.id)
    assert agent.blocks.find([block.label, other.label]) == {other.label: other}


@pytest.mark.parametrize(
    "foreign", ["local-conv-7.0123456789abcdef", "conv-00000000-0000-4000-8000-000000000000"]
)
def test_deleting_another_servers_conversation_is_no_error(agent, session, foreign):
    agent.delete_conversation(foreign)
    assert still_answers(session)


@with_blocks
def test_attaching_or_detaching_twice_is_harmless(agent, letta):
    block = agent.blocks.create(letta.label("slack", "U1"))
    for change in [agent.blocks.attach] * 2 + [agent.blocks.detach] * 2:
        change(block.id)
    assert agent.blocks.find([block.label]) == {block.label: block}


def test_resuming_a_finished_turn_replays_it_without_the_model_or_tools(session, connect, letta):
    list(Marked(connect(), letta, "another turn").run(request({"say": "an earlier turn"})))
    turn = request(note(), {"say": "all done"})
    first = list(session.run(turn))
    again = list(Marked(connect(), letta).run(replace(turn, call_tool=pytest.fail), resume=True))
    assert said(again) == "all done"
    assert [call.id for call in only(ToolCall, again)] == [call.id for call in only(ToolCall, first)]
    assert only(ToolResult, again) == only(ToolResult, first)
    assert len(letta.model.requests()) == 3


def test_resuming_an_interrupted_turn_gives_the_whole_answer(session, connect, letta, gate):
    question = request({"say": "one two three four", "gate": gate, "after": 3})
    turn = replace(question, messages=[UserMessage("backlog"), *question.messages])
    run = session.run(turn)
    until_text(run)
    run.close()
    letta.model.open()
    assert said(Marked(connect(), letta).run(turn, resume=True)) == "one two three four"
    assert sum("backlog" in text_of(m) for m in letta.model.requests()[-1]["messages"]) == 1


def test_two_people_at_once_see_only_their_own_memory_and_tools(agent, letta, gate):
    def talk(name):
        if agent.blocks:
            block = agent.blocks.create(letta.label("slack", name))
            agent.blocks.write(block, f"secret-of-{name}")
            agent.blocks.attach(block.id)
        turn = request(
            {**note(name), "gate": gate},
            {"say": f"bye {name}"},
            words=f"from-{name}",
            background=f"secret-of-{name}",
            call_tool=lambda call: ToolResult(call.id, f"result-of-{name}", ok=True),
        )
        return said(Marked(agent, letta, name).run(turn))

    with ThreadPoolExecutor() as pool:
        answers = pool.map(talk, ["ada", "bob"])
        wait_until(lambda: len(letta.model.requests()) == 2)
        letta.model.open()
        assert list(answers) == ["bye ada", "bye bob"]
    for name, other in ("ada", "bob"), ("bob", "ada"):
        first, second = map(everything, letta.model.requests(f"from-{name}"))
        assert f"secret-of-{name}" in first
        assert f"result-of-{name}" in second
        assert f"-of-{other}" not in first + second
