import subprocess
import sys
from textwrap import dedent

import pytest

import scrubjay
from scrubjay.core.errors import ToolError
from scrubjay.tools.extensions.tools_file import BUILT_IN
from scrubjay.tools.runner import TOOLS


@pytest.fixture
def load(process, tmp_path):
    def load(source, **env):
        (tmp_path / "time.py").write_text(f"import scrubjay\n{dedent(source)}")
        return process(SCRUBJAY_TOOLS="time.py", **env)

    return load


def test_the_schema_comes_from_the_annotations_and_the_docstring(load):
    own = load('''
        from dataclasses import dataclass
        from typing import Literal

        @dataclass
        class Box:
            size: Literal["small", "large"]
            inner: "Box | None" = None

        @scrubjay.tool
        def stock(title: str, who: scrubjay.Caller, box: Box | None = None, schema=3):
            """How many are
            in stock.

            Args:
                title: What it is called.
            """
            return {"for": who.user_name, "title": title, "box": box, "schema": schema}
    ''')
    [tool] = own.tools()

    assert (tool.spec.name, tool.spec.description) == ("stock", "How many are in stock.")
    size = {"enum": ["small", "large"], "type": "string"}
    assert tool.spec.parameters == {
        "type": "object",
        "properties": {
            "title": {"type": "string", "description": "What it is called."},
            "box": {
                "type": "object",
                "properties": {"size": size, "inner": {"type": "object"}},
                "required": ["size"],
            },
            "schema": {"type": "integer"},
        },
        "required": ["title"],
    }
    assert own.call("stock", title=12, box={"size": "small"}, schema=None) == {
        "for": "Ada",
        "title": "12",
        "box": {"size": "small", "inner": None},
        "schema": 3,
    }
    with pytest.raises(ToolError, match=r"Correct the arguments.*who"):
        own.call("stock", title="a", who={"user_name": "someone else"})


def test_options_reach_the_turn_and_the_function_stays_callable(load):
    tools = load("""
        @scrubjay.tool()
        def a(): ...
        @scrubjay.tool(needs_approval=True, outside_text=True)
        def b(): ...
        @scrubjay.tool(approvers="admins")
        def c(): ...
    """).tools()

    assert [(tool.runs_unasked, tool.needs_admin, tool.gives_outside_text) for tool in tools] == [
        (True, False, False),
        (False, False, True),
        (False, True, False),
    ]
    assert scrubjay.tool(lambda number: number + 1)(1) == 2


def test_async_calls_share_a_loop_that_survives_an_exit(load):
    own = load("""
        import asyncio
        loops = set()

        @scrubjay.tool
        async def count(leave: bool = False):
            loops.add(asyncio.get_running_loop())
            return __import__("sys").exit(3) if leave else len(loops)
    """)
    assert own.call("count") == 1
    with pytest.raises(ToolError, match="SystemExit: 3"):
        own.call("count", leave=True)
    assert own.call("count") == 1


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("raise SystemExit(2)", "SystemExit: 2"),
        ("raise TimeoutError('the shop is slow')", "the shop is slow"),
        ("raise ValueError(os.environ['SHOP_LOGIN'])", r"ValueError: \[secret\]"),
        ("raise OSError('hidden-key hidden-bot pg://me:hidden-word@db')", r"me:\[secret\]@db"),
    ],
)
def test_a_fault_is_the_tools_error_with_no_secret(load, body, words):
    env = {"SHOP_LOGIN": "hidden-login", "OTHER_API_KEY": "hidden-key", "DISCORD_TOKEN": "Bot hidden-bot"}
    own = load(f"import os\n@scrubjay.tool\ndef act():\n    {body}", **env)
    with pytest.raises(ToolError, match=words) as caught:
        own.call("act")
    assert "hidden" not in str(caught.value)


@pytest.mark.parametrize("code", ["def act(): Event().wait(5)", "async def act(): await asyncio.sleep(5)"])
def test_a_slow_function_is_given_up(load, code):
    own = load(f"import asyncio\nfrom threading import Event\n@scrubjay.tool(timeout=0.05)\n{code}")
    with pytest.raises(ToolError, match="may still have acted"):
        own.call("act")


def test_a_huge_result_is_cut(load):
    result = load("@scrubjay.tool\ndef act(): return {n: 'é' for n in range(20_000)}").call("act")
    assert result.startswith("[Only the start") and len(result.encode()) < 30_200


@pytest.mark.parametrize(
    ("source", "words", "left"),
    [
        ("import no_such_module", "time.py does not import at line 2", []),
        ("def (", "SyntaxError", []),
        ("raise SystemExit", "SystemExit", []),
        ("@scrubjay.tool(approvers='admin')\ndef a(): ...", "approvers must be", []),
        ("def a(): ...", "has no tool", []),
        ("@scrubjay.tool\ndef fetch_url(): ...\n@scrubjay.tool\ndef a(): ...", "fetch_url in time.py", ["a"]),
        ("@scrubjay.tool\ndef b(x: 'Nothing'): ...\n@scrubjay.tool\ndef a(): ...", "Nothing", ["a"]),
    ],
)
def test_a_problem_is_logged_once_and_the_rest_goes_on(load, caplog, source, words, left):
    own = load(source)
    assert list(own.by_name()) == list(own.by_name()) == left
    assert [words in message for message in caplog.messages] == [True]


def test_every_built_in_name_is_kept():
    assert set(TOOLS) <= BUILT_IN


def test_the_decorator_imports_nothing_heavy():
    code = "import scrubjay, sys; scrubjay.tool; assert not {'pydantic', 'mcp', 'asyncio'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
