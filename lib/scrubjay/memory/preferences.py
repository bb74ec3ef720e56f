"""What each person has asked of the bot's memory."""

from pydantic import BaseModel

from scrubjay.storage.collection import by_person
from scrubjay.storage.records import Records


class Preferences(BaseModel):
    is_private: bool = False
    """Their facts, and the notes about them, load only for their own messages."""
    is_paused: bool = False
    """Nothing is learned about them."""
    switched_by: str = ""
    """The last command, so that running it twice does not switch back."""


PREFERENCES = Records("preferences", by_person, Preferences, guards_privacy=True)
