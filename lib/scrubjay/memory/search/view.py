"""A corpus as one search may see it: some of its logs and lines, after edits that they do not record."""

from collections.abc import Sequence

import numpy as np

from scrubjay.memory.search.corpus import Sight
from scrubjay.memory.search.segment import AUTHOR, BY_BOT, SPEAKER, Array, Postings, hashed, index_lines
from scrubjay.memory.search.snapshot import Snapshot
from scrubjay.text.json_text import Json


class View:
    def __init__(self, snapshot: Snapshot, sight: Sight) -> None:
        self.snapshot = snapshot
        self.sight = sight
        self.hidden = self._out_of_sight()
        revised = snapshot.numbers({log: list(overlay) for log, overlay in sight.overlays.items() if overlay})
        texts = {number: sight.overlays[log][ts] for number, (log, ts) in revised.items()}
        self.hidden[[number for number, text in texts.items() if text is None]] = True
        self._texts = {n: text for n, text in texts.items() if text is not None and not self.hidden[n]}
        self._edited = np.array(list(self._texts), np.int32)
        self._edits = index_lines([{"text": text} for text in self._texts.values()])
        self.outdated = self.hidden.copy()
        """The lines whose indexed text is not to be found."""
        self.outdated[self._edited] = True
        self.traits = snapshot.traits.copy() if self._texts else snapshot.traits
        for trait in ("length", "flags"):
            self.traits[trait][self._edited] = self._edits.traits[trait]
        self.count = len(self.hidden) - int(np.count_nonzero(self.hidden))
        self.mean_length = max(1.0, float(self.traits["length"][~self.hidden].sum()) / max(1, self.count))
        overlay_bytes = sum(
            200 + 4 * len(text or "") for each in sight.overlays.values() for text in each.values()
        )
        self.nbytes = snapshot.nbytes + 2 * self.traits.nbytes + self._edits.nbytes + overlay_bytes

    def postings(self, terms: Sequence[str]) -> dict[str, Postings]:
        found = self.snapshot.postings(terms)
        for term, (lines, counts) in found.items():
            kept = ~(self.hidden if term.startswith(SPEAKER) else self.outdated)[lines]
            found[term] = Postings(lines[kept], counts[kept])
        for position, edits in self._edits.find(hashed(terms)) if self._texts else ():
            lines, counts = found.get(terms[position], (self._edited[:0], edits.counts[:0]))
            found[terms[position]] = Postings(
                np.append(lines, self._edited[edits.lines]), np.append(counts, edits.counts)
            )
        return {term: found[term] for term in terms if term in found and len(found[term].lines)}

    def read(self, numbers: Sequence[int]) -> dict[int, tuple[str, Json]]:
        """Each line with its log, in the order that was asked for."""
        lines = self.snapshot.read(numbers)
        for number in lines.keys() & self._texts.keys():
            lines[number][1]["text"] = self._texts[number]
        return {number: lines[number] for number in numbers if number in lines}

    def _out_of_sight(self) -> Array:
        snapshot, sight = self.snapshot, self.sight
        hidden = np.ones(len(snapshot.traits), bool)
        for log, span in snapshot.spans.items():
            hidden[span] = sight.logs is not None and log not in sight.logs
        if sight.since or sight.until:
            seconds = snapshot.column("second")
            hidden |= seconds < (int(sight.since.timestamp()) if sight.since else 1)
            hidden |= seconds > (int(sight.until.timestamp()) if sight.until else 2**32)
        if sight.without_bots:
            hidden |= snapshot.traits["flags"] & BY_BOT > 0
        for postings in snapshot.postings([AUTHOR + person for person in sight.without_people]).values():
            hidden[postings.lines] = True
        return hidden
