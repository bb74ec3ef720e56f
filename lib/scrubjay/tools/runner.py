"""The table of tools, and what runs a turn's calls to them: each once, and some only once approved."""

import hashlib
import json
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from scrubjay.core.chat import Decision
from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json, decode, encode, shortened
from scrubjay.memory.context import Context
from scrubjay.memory.history.attachments import FileText
from scrubjay.models.agent import ToolCall, ToolResult, ToolSpec
from scrubjay.platforms.platform import FollowUp
from scrubjay.text.schemas import require_known
from scrubjay.tools import added, approvals
from scrubjay.tools.approvals import APPROVALS, Approval, Call
from scrubjay.tools.builtin import files, history, memory, notes, reminders, web
from scrubjay.tools.extensions.added import AddedTool
from scrubjay.tools.extensions.secrecy import start_of
from scrubjay.tools.taint import links_in
from scrubjay.tools.tool import MAX_RESULT_BYTES, Tool, ToolContext, ToolProgress, arguments_in

logger = logging.getLogger(__name__)

FINDERS = Tool(added.find_tools, lambda _: False, only_reads=True), Tool(added.use_tool, lambda _: False)
"""Offered when the added tools do not all fit."""
TOOLS = {
    tool.name: tool
    for tool in (
        Tool(memory.update_user_memory, changes_memory=True, saves_about=lambda result, sender: [sender]),
        Tool(notes.create_memory, changes_memory=True, saves_about=notes.people_in),
        Tool(notes.update_memory, changes_memory=True, saves_about=notes.people_in),
        Tool(notes.find_memories, only_reads=True),
        Tool(notes.delete_memory, changes_memory=True),
        Tool(history.search_history, only_reads=True),
        Tool(history.read_history, only_reads=True),
        Tool(history.list_channels, only_reads=True),
        Tool(history.search_knowledge, lambda request: request.has_knowledge(), only_reads=True),
        Tool(web.fetch_url, is_private=False, only_reads=True, runs_unasked=web.may_fetch),
        Tool(reminders.schedule_event, reminders.can_wake, is_private=False, changes_memory=True),
        Tool(reminders.list_events, reminders.can_wake, is_private=False, only_reads=True),
        Tool(reminders.cancel_event, reminders.can_wake, is_private=False, changes_memory=True),
        Tool(files.send_file),
        # Last, because it comes and goes with the speaker, and a model's server caches a prompt's start.
        Tool(memory.edit_workspace_memory, memory.may_edit_workspace, changes_memory=True),
        *FINDERS,
    )
}
MAX_BYTES_OF_ADDED_TOOLS = 16_000
"""Limit (The context window): The list of added tools may take {} bytes. All tools, with the agent's own
instructions, may take half of the room. Past it, the model gets the likeliest, and finds the rest with
`find_tools`. If the built-in tools do not fit, none is offered.
"""
MAX_APPROVALS = 5
"""Limit (Added tools): A turn may leave {} calls waiting for approval. Past it, the tool refuses."""
MAX_LINKS = 2
"""How many of a question's links are read for a model that has no tools."""
LEAST_RESULT_BYTES = 1500
"""Limit (The context window): A tool's result may take half of the room that is left, and at least {} bytes.
Letta's REST server also allows only 0.8 characters for each token of the agent's window, which makes 24,000
for a model that it does not know. Past it, its last items go. An added tool's result or a page says that it
was cut.
"""
INTERRUPTED = "This call was interrupted, and may or may not have happened. Tell the user. Do not repeat it."
WAITING = "This has not run. The user will get buttons to approve it. Tell them so, and do not call it again."
_HELD = {"result": WAITING}
MAY_HAVE_HAPPENED = (
    "I was interrupted while running `{}`. It may have happened, so check before you ask again."
)
HOLDS_OUTSIDE_TEXT = (
    "I ask because this conversation holds a file, an image, a page, a feed or a tool's result that could "
    "have told me to. The command `new` starts afresh, which ends that."
)
NOT_TYPED = "in private I open only the links that you type yourself"


class ToolRunner:
    """Runs one turn's tool calls, and keeps their results across the turn's attempts."""

    def __init__(
        self,
        request: Context,
        tools: Iterable[AddedTool],
        progress: ToolProgress,
        save: Callable[[Callable[[ToolProgress], object]], object],
        guard: Callable[[], None],
    ) -> None:
        """Set up the tools for one turn.

        `save` changes the stored copy of `progress`.

        `guard` raises once the turn is no longer this worker's.
        """
        self.context = ToolContext(
            request, request.trigger, progress, added.usable(tools, request), self._send
        )
        self.read: dict[str, FileText] = {}
        """The results of the calls that code made for the model, by the name that each has in the prompt."""
        self.steps: list[ToolCall | ToolResult] = []
        """Those calls, for the turn's record."""
        self._request, self._progress, self._save, self._guard = request, progress, save, guard
        self._asked: set[str] = set()
        self.begin_attempt(2 * MAX_RESULT_BYTES, MAX_RESULT_BYTES)

    def offered(self, room: int, lists_added: bool = True) -> list[ToolSpec]:
        """Choose the tools for `room` bytes.

        The operator's come last, so that the list always starts the same. Without `lists_added`, the
        model has to find them.
        """
        own = [tool.spec for tool in TOOLS.values() if tool.is_usable(self._request)]
        theirs = [tool.spec for tool in self.context.added.values()]
        if (left := min(room - bytes_of(own), MAX_BYTES_OF_ADDED_TOOLS)) < 0:
            return []
        if theirs and not lists_added:
            return own + [tool.spec for tool in FINDERS]
        if bytes_of(theirs) <= left:
            return own + theirs
        chosen = [tool.spec for tool in FINDERS]
        left -= bytes_of(chosen)
        for spec in added.best_first(theirs, self._request.trigger.message.whole_text):
            if (size := bytes_of([spec])) <= left:
                chosen.append(spec)
                left -= size
        return own + chosen

    def begin_attempt(self, room: int, most: int) -> None:
        """Start an attempt whose prompt leaves `room` bytes. A result may take half of that, up to `most`."""
        self._room, self._most = room, most
        self._keys: dict[str, str] = {}
        self._repeats: Counter[tuple[str, str]] = Counter()

    def call(self, call: ToolCall) -> ToolResult:
        """Answer one of the model's calls, with its earlier result if it has run already."""
        call, done = self._unwrapped(call), self._progress.tool_results
        key = self._key_of(call)
        # A pending turn in format 1 may have the bare id.
        if not (result := done.get(key) or done.get(call.id)):
            self._guard()
            allowed = min(max(self._room // 2, LEAST_RESULT_BYTES), self._most)
            context = replace(self.context, result_bytes=allowed)
            result = done[key] = _result(context, call, lambda: self._run_or_ask(context, call, key))
            self._room -= len(result.content.encode())
            self._save_progress({key: result})
        return replace(result, call_id=call.id)

    def call_for_model(self, name: str, arguments: Json) -> None:
        """Make a call that the model could not, and keep its result for the next prompt."""
        call = ToolCall("written", name, encode(arguments).decode())
        self._keep(call, self.call(call))

    def read_links(self) -> bool:
        """Read the question's links for a model that cannot. True if that has given it anything new."""
        trigger = self._request.trigger
        text = trigger.message.whole_text if trigger.said and trigger.expects_answer else ""
        new = [link for link in links_in(text)[:MAX_LINKS] if link not in self.read]
        for link in new:
            if not self.context.taint.may_fetch(link, self.context.audience):
                self.read[link] = FileText("", problem=NOT_TYPED)
                continue
            call = ToolCall(f"link-{len(self.read)}", "fetch_url", encode({"url": link}).decode())
            self.steps += [call, result := _run_now(self.context, call)]
            self._save_progress()
            page = decode(result.content)
            words = f"{page.get('title', '')}\n{page.get('text', '')}".strip()
            problem = page.get("error", "").rstrip(".") or page.get("left_out", "")
            self.read[link] = FileText(words, is_cut="cut" in page, problem=problem)
        return bool(new)

    def carry_out(self, decision: Decision) -> None:
        """Run the call that was approved, at most once in all attempts and on all workers."""
        record, attempt = APPROVALS.at(self._request.workspace.store, decision.approval), os.urandom(8).hex()

        def begin(approval: Approval) -> None:
            if approval.decision and not approval.begun_by:
                approval.begun_by = attempt

        self._guard()
        approval = record.update(begin)
        if not (approved := approval.call):
            self.read["the result"] = FileText("The approval had run out, so nothing was run.")
            return
        call = ToolCall("approved", approved.tool, encode(approved.arguments).decode())
        if approval.begun_by == attempt:
            result = _run_now(replace(self.context, trigger=decision.origin), call)
            # The taint goes first, so that no second attempt finds the result without knowing what it holds.
            self._save_progress()
            record.update(lambda saved: setattr(saved, "result", result))
        elif approval.result:
            result = approval.result
        else:
            result = _interrupted(call)
            self._send("interrupted", FollowUp(text=MAY_HAVE_HAPPENED.format(approved.tool)))
        self._keep(call, result)

    def _keep(self, call: ToolCall, result: ToolResult) -> None:
        self.steps += [call, result]
        self.read[f"the result of {call.name}"] = FileText(result.content)

    def _unwrapped(self, call: ToolCall) -> ToolCall:
        with suppress(ToolError):
            if call.name == added.use_tool.__name__:
                use = TOOLS[call.name].parse(arguments_in(call.arguments))
                if use.name in self.context.added:
                    return ToolCall(call.id, use.name, encode(use.arguments).decode())
        return call

    def _key_of(self, call: ToolCall) -> str:
        # Some servers number calls from zero, so in a second attempt an id may name another call.
        key = _digest(call.id, call.name, call.arguments)
        if call.name in self.context.added and key not in self._keys:
            # An attempt that starts afresh gives its calls new ids, and must not repeat one that has acted.
            same = call.name, call.arguments
            with suppress(ToolError):
                same = call.name, json.dumps(arguments_in(call.arguments), sort_keys=True)
            self._repeats[same] += 1
            self._keys[key] = _digest(str(self._repeats[same]), *same)
        return self._keys.get(key, key)

    def _run_or_ask(self, context: ToolContext, call: ToolCall, key: str) -> object:
        own, theirs = TOOLS.get(call.name), context.added.get(call.name)
        arguments = arguments_in(call.arguments) if own or theirs else {}
        if theirs:
            require_known(theirs.schema, arguments)
        is_held = theirs and not context.taint.may_run(theirs, context.audience)
        if is_held or (own and own.needs_approval(context, arguments)):
            self._ask_approval(call.name, arguments)
            return _HELD
        if theirs:
            # A second attempt finds this result if this one dies during the call.
            self._save_progress({key: _interrupted(call)})
        return _run(context, call.name, arguments)

    def _ask_approval(self, tool: str, arguments: Json) -> None:
        request, theirs = self._request, self.context.added.get(tool)
        trigger, audience = request.trigger, request.audience
        key, needs_admin = approvals.key_of(trigger, tool, arguments), bool(theirs and theirs.needs_admin)
        if needs_admin and audience.is_personal and not request.asker.is_admin:
            raise ToolError(
                "Only an admin may approve that, and none can see this. Have them ask in a channel."
            )
        if isinstance(trigger, Decision) and request.spent_limit():
            raise ToolError("Today's budget is spent, so no more can be asked for.")
        if len(self._asked | {key}) > MAX_APPROVALS:
            raise ToolError(f"{MAX_APPROVALS} calls are waiting for approval already. Let those be decided.")
        notify = arguments.get("notify") if tool == "schedule_event" else None
        call = Call(
            origin=approvals.origin_of(trigger, reminders.to_notify(self.context, notify or [])),
            books=audience.books,
            tool=tool,
            arguments=arguments,
            needs_admin=needs_admin,
            asked_at=request.workspace.clock.now(),
        )
        # In private, a link that the asker did not type needs a click whatever the conversation holds.
        is_for_outside_text = tool in TOOLS and (TOOLS[tool].changes_memory or audience.is_public)
        cards = approvals.cards(key, call, HOLDS_OUTSIDE_TEXT if is_for_outside_text else "")
        APPROVALS.at(request.workspace.store, key).update(
            lambda saved: setattr(saved, "call", saved.call or call)
        )
        self._asked.add(key)
        for index, card in enumerate(cards):
            self._send(f"{key}-{index}", card)

    def _send(self, key: str, extra: FollowUp) -> None:
        self._save(lambda saved: saved.outbox.setdefault(key, extra))
        self._progress.outbox.setdefault(key, extra)

    def _save_progress(self, results: dict[str, ToolResult] | None = None) -> None:
        def save(saved: ToolProgress) -> None:
            saved.tool_results.update(results or {})
            saved.taint, saved.given = self._progress.taint, self._progress.given

        self._save(save)


def bytes_of(tools: Sequence[ToolSpec]) -> int:
    return sum(len(encode(vars(tool))) for tool in tools)


def has_run(result: ToolResult) -> bool:
    return result.ok and result.content != encode(_HELD).decode()


def _interrupted(call: ToolCall) -> ToolResult:
    return ToolResult(call.id, encode({"error": INTERRUPTED}).decode(), ok=False)


def _run_now(context: ToolContext, call: ToolCall) -> ToolResult:
    """Run a call, whether or not it would need approval."""
    return _result(context, call, lambda: _run(context, call.name, arguments_in(call.arguments)))


def _run(context: ToolContext, name: str, arguments: Json) -> object:
    if name in TOOLS:
        return TOOLS[name].function(context, TOOLS[name].parse(arguments))
    if not (tool := context.added.get(name)):
        names = ", ".join(each.name for each in TOOLS.values() if each.is_usable(context.request))
        raise ToolError(f"There is no such tool. Use one of: {names}.")
    if tool.gives_outside_text:
        context.taint.note_outside_text()
    result = tool.run(arguments, added.caller_of(context.request))
    context.taint.note_addresses(encode(result).decode(), encode(arguments).decode())
    return start_of(result, context.result_bytes)


def _result(context: ToolContext, call: ToolCall, run: Callable[[], object]) -> ToolResult:
    try:
        result, ok = run(), True
    except ToolError as refusal:
        result, ok = {"error": str(refusal)}, False
    # Arguments and results may be private, so they go to context.jsonl only.
    logger.info("A tool was called.", extra={"tool": call.name[:64], "ok": ok})
    short = shortened(result, context.result_bytes)
    if ok and isinstance(short, dict) and short != result:
        short["cut"] = True
    return ToolResult(call.id, encode(short).decode(), ok)


def _digest(*parts: str) -> str:
    return hashlib.sha256(encode(parts)).hexdigest()[:32]
