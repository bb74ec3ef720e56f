"""Deploys Scrubjay to Google Cloud, with the settings in .env. Safe to repeat. See docs/deploy.md."""

import argparse
import os
import secrets
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from infra.added_tools import Added, gather
from infra.archive import build_archive
from infra.terraform import Terraform, find_terraform
from infra.variables import check_place, check_settings, terraform_variables, without_own_model
from scrubjay.admin.cli.environment import read_env_file, without_blanks, write_env_file
from scrubjay.core.errors import ScrubjayError

_DEFAULT_REGION = "us-central1"
_WHERE_TO_PASTE = {
    "discord": "Discord, as the Interactions Endpoint URL",
    "slack": "Slack, as the Request URL of events, interactivity and the slash command",
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m infra.deploy", description=__doc__)
    parser.add_argument("--project", help="the project's id (default: GOOGLE_CLOUD_PROJECT)")
    parser.add_argument("--region", help=f"default: GOOGLE_CLOUD_REGION, or {_DEFAULT_REGION}")
    parser.add_argument("--destroy", action="store_true", help="remove everything but the history")
    options = parser.parse_args(arguments)
    flags = {"GOOGLE_CLOUD_PROJECT": options.project, "GOOGLE_CLOUD_REGION": options.region}
    try:
        (_destroy if options.destroy else _deploy)(Path.cwd(), without_blanks(flags))
    except ScrubjayError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _deploy(root: Path, flags: Mapping[str, str]) -> None:
    program = find_terraform()
    saved = read_env_file(root / ".env")
    values = {"SCRUBJAY_KEY": secrets.token_hex(32), **_choose_values(saved, flags)}
    values = without_own_model(values)
    check_settings(values)
    added = gather(root, values, saved)

    # The next deploy must find the same place, and the same key that queued jobs carry.
    remembered = ["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_REGION"]
    remembered += [] if "SCRUBJAY_KEY" in without_blanks(os.environ) else ["SCRUBJAY_KEY"]
    if new := {name: values[name] for name in remembered if name not in saved}:
        write_env_file(root / ".env", new)
        print(f"Saved {', '.join(new)} in .env.")

    if added.secrets:
        print(f"For your tools, these go to Secret Manager: {', '.join(sorted(added.secrets))}.")
    terraform = _prepare(program, root, values, added)
    terraform.run(
        "apply",
        "-input=false",
        "-auto-approve",
        advice='It is safe to run `make deploy` again. See "When a deploy fails" in docs/deploy.md.',
    )
    outputs = terraform.outputs()
    try:
        if "discord" in outputs["webhooks"]:
            _register_commands(values)
    finally:
        _print_next_steps(outputs["webhooks"], outputs["environment"])


def _destroy(root: Path, flags: Mapping[str, str]) -> None:
    program = find_terraform()
    values = _choose_values(read_env_file(root / ".env"), flags)
    # The state says what to remove, so this works after the tokens are gone from .env.
    place = {name: values[name] for name in ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_REGION")}
    _prepare(program, root, {**place, "SCRUBJAY_KEY": "unused"}, Added()).run(
        "destroy",
        advice="If it names only the workspace's bucket, all else is gone and the history is kept. "
        'See "Remove it" in docs/deploy.md.',
    )


def _choose_values(saved: Mapping[str, str], flags: Mapping[str, str]) -> dict[str, str]:
    """Flags win over the environment, which wins over .env."""
    exported = without_blanks(os.environ)
    for name, value in saved.items():
        if name not in flags and exported.get(name, value) != value:
            print(f"Using {name} from the environment. The different value in .env is ignored.")
    values = {"GOOGLE_CLOUD_REGION": _DEFAULT_REGION, **saved, **exported, **flags}
    check_place(values.get("GOOGLE_CLOUD_PROJECT", ""), values["GOOGLE_CLOUD_REGION"])
    return values


def _prepare(program: str, root: Path, values: Mapping[str, str], added: Added) -> Terraform:
    project, region = values["GOOGLE_CLOUD_PROJECT"], values["GOOGLE_CLOUD_REGION"]
    print(f"Project {project}, region {region}.", flush=True)
    build_archive(root, root / "build/source.zip", added.files)
    # A relative path, since Terraform uploads the archive again whenever its path changes.
    place = {"project": project, "region": region, "archive": "../build/source.zip"}
    variables = terraform_variables(values, project, added.settings, added.secrets)
    terraform = Terraform(program, root / "infra", os.environ, place | variables)
    terraform.run("init", "-input=false", "-upgrade", advice="It needs version 1.11 or later, and a network.")
    return terraform


def _register_commands(values: Mapping[str, str]) -> None:
    if subprocess.run([sys.executable, "-m", "scrubjay", "register"], env=values).returncode:
        raise ScrubjayError(
            "The functions are deployed, but Discord's commands are not registered. "
            "Fix the error above, then run `scrubjay register`."
        )


def _print_next_steps(webhooks: Mapping[str, str], environment: Mapping[str, str]) -> None:
    print("\nDeployed.")
    for platform, url in webhooks.items():
        print(f"\nPaste this into {_WHERE_TO_PASTE[platform]}:\n  {url}")
    print("\nThen check the installation:")
    for name, value in environment.items():
        print(f"  {name}={value} \\")
    print("  .venv/bin/scrubjay doctor")


if __name__ == "__main__":
    sys.exit(main())
