"""The failures that Scrubjay expects. Each message says what is wrong and what to do."""


class ScrubjayError(Exception):
    """A failure whose message is fit to show to an operator."""


class ConfigError(ScrubjayError):
    """A setting is missing or malformed. Trying again will not help."""


class Malformed(ScrubjayError):
    """A request or job does not have the shape that its sender documents."""


class ToolError(ScrubjayError):
    """A tool cannot do what the model asked. The message tells the model what to do instead."""


class Denied(ScrubjayError):
    """The policy keeps this turn from the model. The message, which may be empty, is posted instead."""


def cause_of(error: Exception) -> str:
    """Say why work failed. Only the kind of an unexpected fault is given, since its words may be anyone's."""
    return str(error) if isinstance(error, ScrubjayError) else f"It met a fault: {type(error).__name__}."
