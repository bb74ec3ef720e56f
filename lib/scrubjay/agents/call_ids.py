"""Some models' servers give every tool call the same id, while a turn needs to tell its calls apart."""

from collections import Counter


class CallIds:
    """Numbers the repeats of one turn, in the same way each time that the turn is read."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._originals: dict[str, str] = {}

    def new(self, original: str) -> str:
        self._uses[original] += 1
        self._originals[self.latest(original)] = original
        return self.latest(original)

    def latest(self, original: str) -> str:
        uses = self._uses[original]
        return original if uses <= 1 else f"{original}#{uses}"

    def original(self, unique: str) -> str:
        return self._originals.get(unique, unique)
