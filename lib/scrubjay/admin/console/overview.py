"""The console's shorter lists: documents, what is waiting, and use."""

from datetime import timedelta

from scrubjay.admin.console.names import Names
from scrubjay.app.review.spending import Spent, in_all
from scrubjay.core.chat import Channel, now
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, encode
from scrubjay.core.layout import Folder, is_in_private
from scrubjay.memory.knowledge.library import KNOWLEDGE, Library
from scrubjay.memory.knowledge.own_files import OwnFiles
from scrubjay.models.usage import Day
from scrubjay.storage.journal import timestamp
from scrubjay.text.split import clipped
from scrubjay.tools.approvals import APPROVALS, WAITS_FOR, visible
from scrubjay.tools.calendar import REMINDERS
from scrubjay.turn.services import Services

CHART_DAYS = 30
MAX_ARGUMENT_CHARACTERS = 2000


class Overview:
    def __init__(self, services: Services, names: Names) -> None:
        self._services, self._store, self._names = services, services.store, names

    def documents(self) -> list[Json]:
        """List the documents. The bot's own files, which an older release may have stored, are left out."""
        rows, own = [], OwnFiles(self._services.config)
        for server in KNOWLEDGE.keys(self._store):
            library = Library(self._store, self._services.search, server)
            hidden = own.among(library.each_passage())
            rows += [
                {"server": self._names.server(server), "file": file, "link": first.page, "passages": count}
                for file, (first, count) in library.documents().items()
                if file not in hidden
            ]
        return rows

    def reminders(self, with_private: bool) -> Json:
        rows = [
            {
                "folder": folder,
                "id": each.id,
                "text": each.text,
                "date": timestamp(each.due),
                "repeats": each.cron and f"{each.cron} in {each.timezone}",
                "person": each.author.display_name or each.author.name,
                "place": self._place(each.channel),
                "private": is_in_private(Folder(folder)) or each.book != each.channel.server,
            }
            for folder in REMINDERS.keys(self._store)
            for each in REMINDERS.at(self._store, folder).read().events.values()
        ]
        return _listed(rows, with_private)

    def cancel_reminder(self, folder: str, event_id: str) -> None:
        if folder not in REMINDERS.keys(self._store):
            raise Malformed("That reminder is gone already.")
        REMINDERS.at(self._store, folder).update(lambda calendar: calendar.events.pop(event_id, None))

    def approvals(self, with_private: bool) -> Json:
        approvals = (APPROVALS.at(self._store, key).read() for key in APPROVALS.keys(self._store))
        rows = [
            {
                "tool": call.tool,
                "arguments": clipped(visible(encode(call.arguments).decode()), MAX_ARGUMENT_CHARACTERS),
                "date": timestamp(call.asked_at),
                "person": call.origin.message.author.display_name or call.origin.message.author.name,
                "place": self._place(call.origin.channel),
                "needsAdmin": call.needs_admin,
                "private": call.books[0] != call.origin.channel.server,
            }
            for each in approvals
            if (call := each.call) and not each.decision and now() < call.asked_at + WAITS_FOR
        ]
        return _listed(rows, with_private)

    def use(self, days: dict[str, Day]) -> Json:
        """Each server's tokens and their cost for each day, learning included, and its sums."""
        dates = [str(now().date() - timedelta(days=ago)) for ago in reversed(range(CHART_DAYS))]
        total, servers, daily = in_all(days)
        rows = [
            {
                "name": self._names.server(server),
                "days": [daily[server][date].tokens for date in dates],
                "costs": [daily[server][date].cost for date in dates],
                **_figures(spent),
            }
            for server, spent in sorted(servers.items(), key=lambda item: -item[1].tokens)
        ]
        return {"dates": dates, "servers": rows, "total": _figures(total), "leftOut": total.left_out}

    def _place(self, channel: Channel) -> str:
        return "a DM" if channel.is_dm else self._names.channel(channel.folder)


def _figures(spent: Spent) -> Json:
    names = "turns", "errors", "tokens", "input_tokens", "cached_tokens", "output_tokens", "cost"
    return {name: getattr(spent, name) for name in names}


def _listed(rows: list[Json], with_private: bool) -> Json:
    shown = sorted((row for row in rows if with_private or not row["private"]), key=lambda row: row["date"])
    return {"rows": shown}
