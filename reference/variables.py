"""The page of environment variables, from the rows of `VARIABLES` and their comments."""

import ast
import re
from collections.abc import Iterator

from reference.markdown import code, prose, table
from reference.source import ROOT, required, sources
from scrubjay.core.config import PROVIDERS, VARIABLES

INTRODUCTION = """\
Environment variables say where things are, and hold the secrets. A change needs a restart or a deploy. \
Behaviour is tuned in [the settings](settings.md).

Every `scrubjay` command and `make deploy` read `.env` in the current folder, and the shell's variables win \
over it. [.env.example](../../.env.example) is a starting point, and `scrubjay setup` fills it in."""


def blocks() -> Iterator[str]:
    yield from ("# Variables", INTRODUCTION)
    source = sources()["core.config"]
    rows = next(n for n in ast.walk(source.assignments()["VARIABLES"].node) if isinstance(n, ast.Dict))
    for heading, introduction, keys in source.groups(
        (key or value, key) for key, value in zip(rows.keys, rows.values, strict=True)
    ):
        described = [
            _row(
                key.value if isinstance(key, ast.Constant) else source.values[key.id],
                source.comment_above(key),
            )
            for key in filter(None, keys)
        ]
        yield from (f"## {heading}", prose(introduction), table(("Name", "Default", "Meaning"), described))
        # The one row without a key unpacks the providers' keys.
        if None in keys:
            yield "A hosted model needs only its provider's key. The first of these that is set is used."
            yield table(
                ("Name", "Provider", "Default model"),
                [
                    (code(p.variable), p.title, code(f"{name}/{p.default_model}"))
                    for name, p in PROVIDERS.items()
                ],
            )


def _row(name: object, comment: list[str]) -> tuple[str, str, str]:
    variable, meaning = VARIABLES[str(name)], required(" ".join(comment), f"The variable {name}")
    if variable.is_shell_only:
        meaning += " Set it in the shell, and not in `.env`."
    is_option = variable.deployed_as == "terraform option"
    return code(name), code(_terraform_default(str(name)) if is_option else variable.default), meaning


def _terraform_default(name: str) -> str:
    declared = (ROOT / "infra/variables.tf").read_text(encoding="utf-8")
    option = name.removeprefix("SCRUBJAY_").lower()
    return str(re.findall(rf'(?s)variable "{option}" .*?default += "(.*?)"', declared)[0])
