"""Behind a valid signature or key, no body gives a 5xx, a job that is retried, or a damaged file."""

import json
from urllib.parse import urlencode

import pytest

from tests.fuzz.mutations import damaged, mutated, rounds
from tests.fuzz.payloads import DiscordPayloads, SlackPayloads


def as_json(payload):
    return json.dumps(payload).encode()


def as_form(payload):
    return urlencode(payload, errors="surrogatepass").encode()


KINDS = {
    "interactions": ("discord", as_json, {}),
    "relayed": ("relay", as_json, {}),
    "events": ("slack", as_json, {}),
    "commands": ("slack", as_form, {"form": True}),
    "clicks": ("slack", lambda click: as_form({"payload": json.dumps(click)}), {"form": True}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_changed_payload_is_refused_or_dealt_with(rig, findings, kind):
    platform, encode, signing = KINDS[kind]
    statuses = set()
    for number, chance in enumerate(rounds(40)):
        if number % 20 == 0:
            slack, discord = SlackPayloads(rig.services["slack"]), DiscordPayloads(rig.services["discord"])
        payload, changes = mutated(
            chance.choice(getattr(slack if platform == "slack" else discord, kind)())(), chance
        )
        body = damaged(encode(payload), chance) if chance.random() < 0.1 else encode(payload)
        with findings.trying(f"{number} {changes}"):
            statuses.add(rig.deliver(platform, body, **signing).status_code)
    assert not findings.found, repr(findings)
    assert statuses == {200, 400}
    assert rig.damage() == []
