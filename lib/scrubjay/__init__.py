"""A Discord and Slack bot with a long memory that scales to zero."""

from typing import TYPE_CHECKING

__all__ = ["Caller", "split_message", "tool"]

if TYPE_CHECKING:
    from scrubjay.extensions.added import Caller
    from scrubjay.extensions.decorator import tool
else:
    # Imported on use, because every webhook imports this package before its ack.
    def __getattr__(name):
        if name == "tool":
            from scrubjay.extensions.decorator import tool

            return tool
        if name == "Caller":
            from scrubjay.extensions.added import Caller

            return Caller
        raise AttributeError(f"module 'scrubjay' has no attribute {name!r}")


def split_message(text: str, limit: int = 2000) -> list[str]:
    """Split Markdown into chat messages of at most `limit` characters each."""
    from scrubjay.text.split import split

    return split(text, limit)
