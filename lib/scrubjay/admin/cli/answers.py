"""The settings that `scrubjay setup` is given or asks for, and how they are saved in `.env`."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

import click

from scrubjay.admin.cli import mistakes
from scrubjay.admin.cli.display import one_line, warn
from scrubjay.admin.cli.environment import ENV_FILE, read_env_file, without_blanks, write_env_file
from scrubjay.core.config import VARIABLES, Config, read_config, unquoted
from scrubjay.core.errors import ConfigError
from scrubjay.core.logs import redact
from scrubjay.platforms.platform import PlatformError, Unavailable

Proof = TypeVar("Proof")


def flag_of(name: str) -> str:
    return f"--{name.lower().replace('_', '-')}"


def choose(question: str, choices: Collection[str], default: str) -> str:
    """Ask for one of the choices. click's own `Choice` would quote a wrong answer, which may be a secret."""
    while (answer := click.prompt(question, default).strip().lower()) not in choices:
        click.echo(f"Type one of: {', '.join(choices)}.")
    return str(answer)


class Answers:
    """Flags win over the environment, which wins over `.env`."""

    def __init__(self, flags: Mapping[str, str], may_ask: bool) -> None:
        self.may_ask = may_ask
        self._given = without_blanks(flags)
        # A name that the shell sets to nothing must not hide the file's, or its agent would be replaced.
        self._found = read_env_file(ENV_FILE) | without_blanks(os.environ)
        for name in flags:
            self._correct(name)
        if faults := mistakes.faults_in(self.environ):
            raise ConfigError(" ".join(faults))

    @property
    def environ(self) -> dict[str, str]:
        return self._found | self._given

    @property
    def config(self) -> Config:
        return read_config(self.environ)

    def __getitem__(self, name: str) -> str:
        return self.environ.get(name, "")

    def __setitem__(self, name: str, value: str) -> None:
        self._given[name] = value

    def forget(self, *names: str) -> None:
        """Drops what was typed or passed for these, and leaves what the environment and `.env` have."""
        for name in names:
            self._given.pop(name, None)

    def without_secrets(self, error: Exception) -> str:
        secrets = [self[name] for name, variable in VARIABLES.items() if variable.is_secret]
        return one_line(redact(str(error), [*self.config.secrets, *secrets]))

    def prompt(self, name: str, question: str) -> str:
        """Asks until the answer is empty or could be right."""
        if hidden := VARIABLES[name].is_secret:
            # A paste that shows nothing is otherwise pasted twice.
            question += " [not shown]"
        while value := unquoted(click.prompt(question, "", hidden, show_default=False)):
            if not (fault := mistakes.fault_of(name, value)):
                break
            click.echo(fault)
        return value

    def ask(self, name: str, question: str) -> str:
        """Asks only if it is missing. An empty answer leaves it so."""
        if self.may_ask and not self[name] and (value := self.prompt(name, question)):
            self[name] = value
        return self[name]

    def require(self, name: str, question: str) -> None:
        if not self.ask(name, question):
            raise ConfigError(f"{name} is missing. Run this again with {flag_of(name)}, or set it in .env.")

    def prove(self, name: str, question: str, check: Callable[[], Proof]) -> Proof:
        """Run a check of a token, and ask for another while the platform refuses it. An outage is raised."""
        while True:
            try:
                return check()
            except Unavailable:
                raise
            except PlatformError as error:
                fault = mistakes.look_alike(name, self[name]) or self.without_secrets(error)
                self._replace(name, question, fault)

    def save(self, *names: str) -> None:
        """Write these to `.env`. A value from the shell fills a gap there, and never replaces one."""
        saved = read_env_file(ENV_FILE)
        new = {
            n: self[n] for n in names if self[n] != saved.get(n, "") and (n in self._given or n not in saved)
        }
        write_env_file(ENV_FILE, new)
        if new:
            click.echo(f"Saved {', '.join(new)} in {ENV_FILE}.")
        for name, value in (saved | new).items():
            if name in names and unquoted(os.environ.get(name, value)) != value:
                warn(f"your shell's {name} differs from {ENV_FILE}, and wins.")

    def _correct(self, name: str) -> None:
        if fault := mistakes.fault_of(name, self[name]):
            self._replace(name, name, fault)

    def _replace(self, name: str, question: str, fault: str) -> None:
        if name not in self._given:
            source = "your shell" if unquoted(os.environ.get(name, "")) else ENV_FILE
            fault += f" The value comes from {source}."
        if not self.may_ask:
            raise ConfigError(fault)
        click.echo(fault)
        if not (value := self.prompt(name, f"{question} (Enter to stop)")):
            raise ConfigError(f"Run this again when you have the right {name}.")
        self[name] = value
