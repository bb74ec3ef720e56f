"""What this process has learned of how its model writes."""

from dataclasses import dataclass


@dataclass
class Habits:
    """Each turn corrects these, so nothing is lost with the process or kept after a change of model."""

    begins_in_reasoning: bool = False
    """Its template opens the reasoning, so the first words of a stream are not yet the answer."""
