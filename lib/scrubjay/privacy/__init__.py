"""Taking things out for good: retention, and the purge of a person or a channel."""
