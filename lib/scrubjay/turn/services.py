"""What the turns and jobs of one process share: the workspace, the operator's tools, and observers."""

from collections.abc import Callable

from scrubjay.memory.workspace import Workspace
from scrubjay.tools.extensions.registry import Extensions
from scrubjay.turn.report import Report


class Services(Workspace):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.after_turn: list[Callable[[Report], object]] = []
        """Called once a turn's answer is delivered, and again if the turn is repeated after a crash."""
        self.extensions = Extensions(self.config, self.store, self.queue, self.clock)
