"""Finds mistakes in the environment: values in the wrong variable, and misspelt names. It quotes no value."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from scrubjay.admin.cli.environment import ENV_FILE, Setting, read_env_file, settings_in, uses_embedded_letta
from scrubjay.admin.local.model_choice import key_variable
from scrubjay.core.config import PROVIDER_KEYS, VARIABLES, Shape, read_config, unquoted
from scrubjay.core.installation import manual_page
from scrubjay.platforms.platform import Caution
from scrubjay.text.spelling import closest
from scrubjay.tools.extensions.mcp_file import DEFAULT_PATH

_HOMES = {variable.shape: name for name, variable in VARIABLES.items() if variable.shape}
_ANY_API_KEY = Shape(r"sk-[\w-]{20,}", "an API key")
_UNMISTAKABLE = (
    *_HOMES,
    Shape(r"(xoxe\.)?xoxp-\S*", "a Slack user token (xoxp-)"),
    Shape(r"xox[a-z]-\S*", "a Slack token that is not a bot's"),
    Shape(r"https://(hooks\.slack\.com|discord(app)?\.com/api/webhooks)/\S+", "a webhook's address"),
    _ANY_API_KEY,
)
# Slack shows these beside the signing secret, which no call can check.
_BESIDE_SIGNING_SECRET = (
    Shape(r"\d{6,}\.\d{6,}", "the app's Client ID"),
    Shape(r"A(?=.*\d)[A-Z\d]{8,11}", "the app's id"),
    Shape(r"(?=.*[A-Z])(?=.*[a-z])[A-Za-z\d]{24}", "the app's Verification Token"),
)
# A proxy's token may have these shapes too, so they only explain a refusal.
_LOOK_ALIKES = {
    "DISCORD_TOKEN": (
        Shape(r"[\da-fA-F]{64}", "the app's Public Key"),
        Shape(r"\d{17,20}", "the Application ID"),
        Shape(r"[\w-]{32}", "the app's Client Secret"),
    ),
    "SLACK_BOT_TOKEN": (
        Shape(r"[\da-f]{32}", "the app's Signing Secret or Client Secret"),
        *_BESIDE_SIGNING_SECRET,
    ),
}
_WHOLE_LINE = rf"((?i:export|set) +)?([A-Z][A-Z\d]*_\w+|(?i:{'|'.join(VARIABLES)})) *= *[^=\s].*"


def fault_of(name: str, value: str) -> str:
    """Say why a value cannot be right for its variable, or return ""."""
    return misplaced(name, value) or " ".join(read_config({name: value}).problems)


def faults_in(environ: Mapping[str, str]) -> list[str]:
    """Describe every variable that is misplaced or malformed, each once."""
    # A provider's variable that the bot does not use may be another program's, with any key in it.
    unused = set(PROVIDER_KEYS)
    if uses_embedded_letta(environ):
        unused.discard(key_variable(environ))
    names = sorted(VARIABLES.keys() - unused)
    found = {name: fault for name in names if (fault := misplaced(name, environ.get(name, "")))}
    rest = {name: value for name, value in environ.items() if name not in found}
    return [*found.values(), *read_config(rest).problems]


def misplaced(name: str, value: str) -> str:
    """Say what was pasted into a variable in place of its own value, or return ""."""
    value = unquoted(value)
    needs = f" It needs {VARIABLES[name].needs}." if VARIABLES[name].needs else ""
    if re.fullmatch(_WHOLE_LINE, value):
        return f"{name} was given a whole NAME=value line. Give only what follows the = sign.{needs}"
    if re.fullmatch("[\u2018\u201c\u201e].*[\u2019\u201d\u201c]", value):
        return f"{name} was given a value in curly quotes. Leave them out."
    shape = _shape_of(value, _UNMISTAKABLE)
    if not shape and name == "SLACK_SIGNING_SECRET":
        shape = _shape_of(value, _BESIDE_SIGNING_SECRET)
    if not shape or _may_hold(name, shape):
        return ""
    home = f", which belongs in {_HOMES[shape]}" if shape in _HOMES else ""
    return f"{name} was given {shape.words}{home}.{needs or ' Remove it from there.'}"


def look_alike(name: str, value: str) -> str:
    """Say what a token that its platform has refused may really be, or return ""."""
    shape = _shape_of(value, _LOOK_ALIKES.get(name, ()))
    return f"{name} looks like {shape.words}. It needs {VARIABLES[name].needs}." if shape else ""


def described(value: str) -> str:
    """Say what a value is if its shape leaves no doubt, or return ""."""
    shape = _shape_of(value, _UNMISTAKABLE)
    return shape.words if shape else ""


def _shape_of(value: str, shapes: Iterable[Shape]) -> Shape | None:
    return next((shape for shape in shapes if re.fullmatch(shape.pattern, unquoted(value), re.ASCII)), None)


def _may_hold(name: str, shape: Shape) -> bool:
    if shape is _ANY_API_KEY:
        return name.endswith("_KEY") and VARIABLES[name].is_secret
    # A gateway or a server of one's own may take any provider's key.
    is_gateway_key = name.endswith(("_MODEL_KEY", "_EMBED_KEY", "_TRANSCRIBE_KEY"))
    return _HOMES.get(shape) == name or (is_gateway_key and _HOMES.get(shape) in PROVIDER_KEYS)


def check_env_file(environ: Mapping[str, str]) -> str:
    """Name the lines of `.env` that do not do what they seem to."""
    by_name: defaultdict[str, list[Setting]] = defaultdict(list)
    warnings = []
    for setting in settings_in(ENV_FILE):
        # A name that is no plain word may be a pasted secret, so only its line is told.
        if setting.value is None or not re.fullmatch(r"[\w.-]{1,40}", setting.name):
            warnings.append(f"Line {setting.line} sets nothing: write it as NAME=value.")
        else:
            by_name[setting.name].append(setting)
    own = _words_of_added_tools(environ)
    for name, settings in by_name.items():
        if len(settings) > 1:
            lines = " and ".join(str(setting.line) for setting in settings)
            blank = "" if unquoted(settings[-1].value or "") else ", which is empty"
            warnings.append(f"{name} is set on lines {lines}. Only the last counts{blank}: keep one.")
        if name in VARIABLES and VARIABLES[name].is_shell_only and name not in os.environ:
            warnings.append(f"{name} has no effect in this file: export it in the shell.")
        elif name not in VARIABLES and name not in own and (advice := _advice_on_unknown(name)):
            warnings.append(f"{name}, on line {settings[-1].line}, means nothing to Scrubjay. {advice}")
    saved = read_env_file(ENV_FILE)
    hidden = [name for name, value in saved.items() if name in VARIABLES and unquoted(environ[name]) != value]
    shell = [f"Your shell's {name} differs, and wins." for name in hidden]
    if warnings:
        return Caution(" ".join(warnings + shell))
    return " ".join(["No name is misspelt or set twice.", *shell])


def _words_of_added_tools(environ: Mapping[str, str]) -> set[str]:
    """Return the words in the tools file and `mcp.json`, which may name any variable as their own."""
    config, words = read_config(environ), set()
    for name in filter(None, [config.tools_file, config.mcp_file or DEFAULT_PATH]):
        # Each file has a check of its own, which reports one that cannot be read.
        with suppress(OSError, RuntimeError):
            text = Path(name).expanduser().read_text("utf-8", "replace")
            words |= set(re.findall(r"\w+", text.upper()))
    return words


def _advice_on_unknown(name: str) -> str:
    """Say what an unknown name may have meant. Returns "" for one that is more likely the operator's own."""
    has_our_prefix = name.startswith(("LETTA_", "DISCORD_", "SLACK_", "SCRUBJAY_"))
    # These are real secrets of another kind, which must not be renamed into ours.
    if not name.endswith(("_CLIENT_SECRET", "_APP_TOKEN", "_USER_TOKEN")):
        ours = [
            own for own, each in VARIABLES.items() if name in each.other_names or own == f"SCRUBJAY_{name}"
        ]
        if meant := " or ".join(ours) or closest(name, VARIABLES, likeness=0.75 if has_our_prefix else 0.85):
            return f"Did you mean {meant}?"
    return f"{manual_page('reference/variables')} lists the names." if has_our_prefix else ""
