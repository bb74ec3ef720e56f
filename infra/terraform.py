"""Runs Terraform on this folder."""

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrubjay.core.errors import ScrubjayError


def find_terraform() -> str:
    if program := shutil.which("terraform"):
        return program
    raise ScrubjayError(
        "Terraform is not installed: get 1.11 or later from https://developer.hashicorp.com/terraform/install."
    )


class Terraform:
    def __init__(
        self, program: str, folder: Path, environ: Mapping[str, str], variables: Mapping[str, object]
    ) -> None:
        self._command = [program, f"-chdir={folder}"]
        self._environ = {
            **environ,
            "TF_IN_AUTOMATION": "1",
            # A state for each project. With one for all, deploying to a second would destroy the first.
            "TF_WORKSPACE": str(variables["project"]),
            # Not as arguments, which every user of the machine can read.
            **{f"TF_VAR_{name}": _encode(value) for name, value in variables.items()},
        }

    def run(self, *arguments: str, advice: str, capture: bool = False) -> bytes:
        # The state holds SCRUBJAY_KEY, so only its owner may read what Terraform writes.
        result = subprocess.run(
            [*self._command, *arguments],
            env=self._environ,
            umask=0o077,
            stdout=subprocess.PIPE if capture else None,
        )
        if result.returncode:
            raise ScrubjayError(f"`terraform {arguments[0]}` failed, for the reason above. {advice}")
        return result.stdout

    def outputs(self) -> dict[str, Any]:
        printed = self.run("output", "-json", advice="Run `make deploy` again.", capture=True)
        return {name: output["value"] for name, output in json.loads(printed).items()}


def _encode(value: object) -> str:
    if isinstance(value, str):
        return value
    # Terraform reads a map as an expression, in which ${ and %{ would start a template.
    return json.dumps(value).replace("${", r"\u0024{").replace("%{", r"\u0025{")
