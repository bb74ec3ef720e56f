"""The failures that Scrubjay expects. Each message says what is wrong and what to do."""


class ScrubjayError(Exception):
    """A failure whose message is fit to show to an operator."""


class ConfigError(ScrubjayError):
    """A setting is missing or malformed. Trying again will not help."""


class Malformed(ScrubjayError):
    """A request or job does not have the shape that its sender documents.

    - A signed request gets 400, or gets 200 and its job is dropped.
    - A job is dropped at once, with an error in the log.
    - A message in a platform's history is left out, with a warning.
    - If a page of history is malformed, the turn takes its context from the log, with a warning.
    - A line of a `.jsonl` file is passed over, and kept in the file. For notes and facts, the log has a
      warning.
    - For a tool's arguments, the model is told what to correct.
    - Half of a Unicode character is replaced.
    """


class ToolError(ScrubjayError):
    """A tool cannot do what the model asked. The message tells the model what to do instead."""


class Denied(ScrubjayError):
    """The policy keeps this turn from the model. The message, which may be empty, is posted instead."""


def cause_of(error: Exception) -> str:
    """Say why work failed. Only the kind of an unexpected fault is given, since its words may be anyone's."""
    return str(error) if isinstance(error, ScrubjayError) else f"It met a fault: {type(error).__name__}."
