"""One turn's tools: what they can reach, the approvals that they ask for, and the calls that code makes."""

import logging
import os
from dataclasses import replace
from functools import cache, cached_property, partial

from scrubjay.agents.agent import ToolCall, ToolResult
from scrubjay.chat import Decision, Person, Trigger
from scrubjay.errors import ToolError
from scrubjay.extensions.added import AddedTool, Caller
from scrubjay.history.attachments import FileText
from scrubjay.memory.workspace_memory import edit_workspace_memory
from scrubjay.pages import Page, fetch_page
from scrubjay.platforms.platform import Extra, PlatformError, Unavailable
from scrubjay.platforms.spec import PLATFORMS
from scrubjay.text.json_text import Json, decode, encode
from scrubjay.text.time_zones import zone_named
from scrubjay.turn import approvals
from scrubjay.turn.approvals import APPROVALS, Approval, Call
from scrubjay.turn.conversation import ConversationState
from scrubjay.turn.material import Material
from scrubjay.turn.pending import PendingTurn, PendingTurns
from scrubjay.turn.reminders import PlaceReminders
from scrubjay.turn.services import Services
from scrubjay.turn.state import Standing, Turn
from scrubjay.turn.tools.added import best_first, call_in, likeliest_for
from scrubjay.turn.tools.exposure import Exposure, links_in
from scrubjay.turn.tools.reminders import to_notify
from scrubjay.turn.tools.tool import Reach
from scrubjay.turn.tools.toolbox import FINDERS, INTERRUPTED, TOOLS, Toolbox, failure, run_now
from scrubjay.turn.transcript import Transcript

logger = logging.getLogger(__name__)

MAX_APPROVALS, MAX_FETCHES = 5, 8
MAX_LINKS = 2
"""Of a question, read for a model with no tools."""
MAX_RESULT_BYTES = 30_000
MAY_HAVE_HAPPENED = (
    "I was interrupted while running `{}`. It may have happened, so check before you ask again."
)
HOLDS_OUTSIDE_TEXT = (
    "I ask because this conversation holds a file, an image, a page or a tool's result that could have told "
    "me to. The command `new` starts afresh, which ends that."
)
NOT_TYPED = "in private I open only the links that you type yourself"


class Acting:
    """It lasts through all of the turn's attempts."""

    def __init__(self, turn: Turn) -> None:
        self._turn, self._turns = turn, PendingTurns(turn.services.store)
        self._added = turn.pool.submit(added_tools, turn.services, turn.standing)
        self._done = dict(turn.pending.tool_results)
        self._exposure = turn.pending.exposure.model_copy(deep=True)
        self._exposure.asker = turn.trigger.sender.id
        self._exposure.read_outside_text |= turn.state.read_outside_text
        self._exposure.heard_others |= turn.state.heard_others
        self._read: dict[str, FileText] = {}
        """What the calls that code has made gave, by a name for the model."""
        self._asked: set[str] = set()
        self._fetches = 0

    def added_to(self, material: Material) -> Material:
        """With the operator's tools, and with what code has read for the model."""
        _note_material(self._exposure, material)
        self._mark_conversation()
        specs = [tool.spec for tool in self._added.result().values()]
        return replace(
            material,
            added_tools=specs,
            likeliest_tools=partial(best_first, specs, material.said.question.text),
            suggested_tool=likeliest_for(specs, material.trigger.said.text) if material.trigger.said else "",
            finders=[tool.spec for tool in FINDERS],
            files=material.files._replace(texts=[*material.files.texts, *self._read.items()]),
        )

    def toolbox(self, material: Material, room: int) -> Toolbox:
        reach = replace(self._reach, has_knowledge=material.recalled.has_knowledge, zone=material.zone)
        return Toolbox(
            reach, self._done, self._save, self._turn.guard, room, material.agent.result_characters
        )

    def read_links(self) -> bool:
        """Those of the question, for a model that cannot. True if that has given it anything new."""
        said = self._turn.trigger.said if self._turn.trigger.expects_answer else None
        new = [link for link in links_in(said.text if said else "")[:MAX_LINKS] if link not in self._read]
        for link in new:
            if not self._exposure.may_fetch(link, self._turn.audience):
                self._read[link] = FileText("", problem=NOT_TYPED)
                continue
            call = ToolCall(f"link-{len(self._read)}", "fetch_url", encode({"url": link}).decode())
            result = self._record(call, run_now(self._reach, call))
            page = decode(result.content)
            text = f"{page.get('title', '')}\n{page.get('text', '')}".strip()
            self._read[link] = FileText(text, is_cut="cut" in page, problem=page.get("error", "").rstrip("."))
        return bool(new)

    def take_written_call(self, transcript: Transcript, toolbox: Toolbox) -> bool:
        """Whether the model wrote as text a call for something that it lacks, and so made up what follows.

        Small models do. An added tool is run as if it had been called, and links are read.
        """
        for name, arguments in filter(None, map(call_in, transcript.calls_as_text[:1])):
            if name in self._reach.added:
                call = ToolCall("written", name, encode(arguments).decode())
                self._read[f"the result of {name}"] = FileText(self._record(call, toolbox.call(call)).content)
                self._turn.report.written_calls_made.append(name)
                return True
        return any("fetch_url" in call for call in transcript.calls_as_text) and self.read_links()

    def carry_out(self) -> None:
        """Run the call that a Decision approves, at most once in all attempts and on all workers."""
        turn, decision = self._turn, self._turn.trigger
        if not (isinstance(decision, Decision) and decision.is_approved):
            return
        record, attempt = APPROVALS.at(turn.services.store, decision.approval), os.urandom(8).hex()

        def begin(approval: Approval) -> None:
            if approval.decision and not approval.begun_by:
                approval.begun_by = attempt

        # Before the call counts as begun, since finding the tools may fail and have the turn tried again.
        reach = self._reach
        turn.guard()
        approval = record.update(begin)
        if not (approved := approval.call):
            self._read["the result"] = FileText("The approval had run out, so nothing was run.")
            return
        call = ToolCall("approved", approved.tool, encode(approved.arguments).decode())
        if approval.begun_by == attempt:
            zone = zone_named(turn.platform.time_zone(decision.message.author))
            result = run_now(replace(reach, trigger=decision.origin, zone=zone), call)
            # Before the result, which no second attempt may find without knowing that it is outside text.
            self._save_exposure()
            record.update(lambda saved: setattr(saved, "result", result))
        elif approval.result:
            result = approval.result
        else:
            result = failure(call, INTERRUPTED)
            self._send("interrupted", Extra(text=MAY_HAVE_HAPPENED.format(approved.tool)))
        self._read[f"the result of {approved.tool}"] = FileText(self._record(call, result).content)

    @cached_property
    def _reach(self) -> Reach:
        turn, services = self._turn, self._turn.services
        return Reach(
            turn.trigger,
            turn.audience,
            turn.standing.situation.asker.is_admin,
            has_knowledge=False,
            memories=turn.memories,
            source_of=turn.sources.of,
            reminders=PlaceReminders(services.store, services.queue, services.clock, turn.audience),
            archive=turn.lookup.archive,
            search_knowledge=turn.lookup.search_knowledge,
            edit_workspace_memory=partial(edit_workspace_memory, services.store),
            is_admin_everywhere=services.is_admin(turn.trigger.sender.id, turn.settings, None),
            send=self._send,
            bot_is_in_channel=turn.platform.access(turn.trigger.destination, turn.settings).has_bot,
            zone=None,
            added=self._added.result(),
            caller=_caller(turn.standing),
            exposure=self._exposure,
            fetch_page=self._fetch_page,
            ask_approval=self._ask_approval,
            result_bytes=MAX_RESULT_BYTES,
            named_before=self._named_before,
        )

    def _named_before(self) -> list[Person]:
        trigger = self._turn.trigger
        return self._turn.standing.last_hour.read().named_in(trigger) if trigger.said else []

    def _fetch_page(self, address: str) -> Page:
        self._fetches += 1
        if self._fetches > MAX_FETCHES:
            raise ToolError(f"One turn may read {MAX_FETCHES} pages. Answer from those.")
        return fetch_page(address, self._turn.settings.fetch_hosts)

    def _ask_approval(self, tool: str, arguments: Json) -> None:
        turn, added = self._turn, self._reach.added.get(tool)
        key, needs_admin = approvals.key_of(turn.trigger, tool, arguments), bool(added and added.needs_admin)
        if needs_admin and turn.audience.is_personal and not self._reach.is_admin:
            raise ToolError(
                "Only an admin may approve that, and none can see this. Have them ask in a channel."
            )
        if isinstance(turn.trigger, Decision) and turn.standing.situation.spent_limit():
            raise ToolError("Today's budget is spent, so no more can be asked for.")
        if len(self._asked | {key}) > MAX_APPROVALS:
            raise ToolError(f"{MAX_APPROVALS} calls are waiting for approval already. Let those be decided.")
        notify = arguments.get("notify") if tool == "schedule_event" else None
        call = Call(
            origin=approvals.origin_of(turn.trigger, to_notify(self._reach, notify or [])),
            books=turn.audience.books,
            tool=tool,
            arguments=arguments,
            needs_admin=needs_admin,
            asked_at=turn.services.clock.now(),
        )
        # In private, a link that the asker did not type needs a click whatever the conversation holds.
        is_for_outside_text = tool in TOOLS and (TOOLS[tool].changes_memory or turn.audience.is_public)
        cards = approvals.cards(key, call, HOLDS_OUTSIDE_TEXT if is_for_outside_text else "")
        extras = {f"{key}-{index}": extra for index, extra in enumerate(cards)}
        APPROVALS.at(turn.services.store, key).update(
            lambda saved: setattr(saved, "call", saved.call or call)
        )
        self._asked.add(key)
        for name, extra in extras.items():
            self._send(name, extra)

    def _send(self, key: str, extra: Extra) -> None:
        self._turns.update(self._turn.pending.path, lambda saved: saved.outbox.setdefault(key, extra))
        self._turn.pending.outbox.setdefault(key, extra)

    def _record(self, call: ToolCall, result: ToolResult) -> ToolResult:
        """So that the context has it, where erasure looks."""
        self._save_exposure()
        self._turn.report.abandoned.append(transcript := Transcript())
        transcript.add(call)
        transcript.add(result)
        return result

    def _save(self, key: str, result: ToolResult) -> None:
        self._save_exposure({key: result})

    def _save_exposure(self, results: dict[str, ToolResult] | None = None) -> None:
        turn, exposure = self._turn, self._exposure

        def save(saved: PendingTurn) -> None:
            saved.tool_results.update(results or {})
            saved.exposure = exposure

        self._mark_conversation()
        self._turns.update(turn.pending.path, save)

    def _mark_conversation(self) -> None:
        """Store what the conversation is about to hold, so that it is known however the turn ends."""
        turn, exposure = self._turn, self._exposure
        # `may_run` asks about other people's words only where one person talks to the bot.
        heard_others = exposure.heard_others and turn.audience.is_personal

        def mark(state: ConversationState) -> None:
            state.read_outside_text |= exposure.read_outside_text
            state.heard_others |= heard_others

        mark(marked := turn.state.model_copy())
        if marked != turn.state:
            turn.state = turn.record.update(mark)


def added_tools(services: Services, standing: Standing) -> dict[str, AddedTool]:
    """Those that this asker may use here."""
    trigger, caller = standing.trigger, _caller(standing)

    @cache
    def roles() -> set[str]:
        try:
            return services.platforms[caller.platform].access(trigger.destination, standing.settings).roles()
        except PlatformError as error:
            _retry_if_approved(trigger, error)
            return set()

    parent, tools = standing.situation.place.parent, services.extensions.tools()
    is_in_only_server = cache(partial(_is_in_only_server, services, standing))
    return {
        tool.spec.name: tool for tool in tools if tool.allow.admits(caller, parent, roles, is_in_only_server)
    }


def _is_in_only_server(services: Services, standing: Standing) -> bool:
    """Whether the install serves a single server, and the question is from there or from a member's DM."""
    asked, channel = standing.trigger.destination, standing.trigger.channel
    # Only the operator reaches the playground and `scrubjay chat`.
    if channel.platform not in PLATFORMS:
        return True
    try:
        servers = services.open_servers(standing.settings)
    except PlatformError as error:
        _retry_if_approved(standing.trigger, error)
        logger.warning("Added tools whose `allow` names no server are left out. %s", error)
        return False
    if len(servers) != 1:
        logger.warning("Added tools whose `allow` names no server are left out. Run `scrubjay doctor`.")
        return False
    [(server, platform)] = servers.items()
    if channel.server or not channel.is_dm or channel.platform != platform:
        return channel.server == server
    # Strangers can reach a DM that belongs to no server. The platform refuses to give their roles in one.
    there = {"channel": channel.model_copy(update={"server": server}), "route": {}}
    try:
        services.platforms[platform].access(asked.model_copy(update=there), standing.settings).roles()
    except PlatformError as error:
        _retry_if_approved(standing.trigger, error)
        return False
    return True


def _retry_if_approved(trigger: Trigger, error: PlatformError) -> None:
    """A question is answered without the tool. An approved call would be lost, so its job fails and waits."""
    if isinstance(error, Unavailable) and isinstance(trigger, Decision) and trigger.is_approved:
        raise error


def _caller(standing: Standing) -> Caller:
    channel, person = standing.trigger.channel, standing.trigger.message.author
    is_private, is_admin = not standing.audience.is_public, standing.situation.asker.is_admin
    return Caller(channel.platform, person.id, person.name, channel.server, channel.id, is_private, is_admin)


def _note_material(exposure: Exposure, material: Material) -> None:
    """Note what a prompt holds. Memories and reminders give no address, as the model may have written it."""
    said, recalled = material.said, material.recalled
    asked = [*filter(None, [material.trigger.said and said.question, said.quoted])]
    for message in *asked, *reversed(said.recent):
        exposure.note_message(message)
    exposure.note_lines(each.line for each in recalled.lines)
    exposure.note_passages(recalled.passages)

    for files in material.files, material.earlier_files:
        if files.images or any(file.text for _, file in files.texts):
            exposure.note_outside_text()
    # Outside a DM, the bot's own messages may repeat what anyone has told it.
    given = [each for each in (*asked, *said.unheld) if not (each.is_own and material.place.channel.is_dm)]
    exposure.heard_others |= (
        any(each.author.id != exposure.asker or each.typed_lines is not None for each in given)
        or any(known.facts for known in recalled.people if known.person.id != exposure.asker)
        or bool(recalled.notes)
    )
