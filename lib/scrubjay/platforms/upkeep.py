"""What an always-on bot would do when it starts. Ours does it on a schedule."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from pydantic import BaseModel

from scrubjay.settings import Profile
from scrubjay.storage.collection import nothing_personal
from scrubjay.storage.records import Records


class AppliedProfile(BaseModel):
    digests: dict[str, str] = {}
    """Of each part's value when the platform last accepted it."""


PROFILE = Records("profile", nothing_personal, AppliedProfile)


@runtime_checkable
class Upkeep(Protocol):
    """A Platform with an account somewhere. Each method raises a PlatformError that names the fix."""

    def check_token(self) -> str:
        """Prove that the platform accepts the bot's token, and say so."""

    def diagnose(self) -> dict[str, Callable[[], str]]:
        """The further checks of `scrubjay doctor`, by name."""

    def load_directory(self) -> None:
        """Page through the lists of channels and people, and cache their names in the workspace."""

    def apply_profile(self, profile: Profile) -> list[str]:
        """Apply what has changed since last time. Returns a line for each part that cannot be done."""
