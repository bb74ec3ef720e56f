"""A Discord and Slack bot with a long memory that scales to zero."""

from typing import TYPE_CHECKING

__all__ = ["Caller", "split_message", "tool"]

if TYPE_CHECKING:
    from scrubjay.tools.extensions.added import Caller, tool
else:
    # Imported on use, because every webhook imports this package before its ack.
    def __getattr__(name):
        if name in ("Caller", "tool"):
            from scrubjay.tools.extensions import added

            return getattr(added, name)
        raise AttributeError(f"module 'scrubjay' has no attribute {name!r}")


def split_message(text: str, limit: int = 2000) -> list[str]:
    """Split Markdown into chat messages of at most `limit` characters each."""
    from scrubjay.text.split import split

    return split(text, limit)
