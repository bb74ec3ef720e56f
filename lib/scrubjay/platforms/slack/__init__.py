"""Slack. Every ack imports this file, so it holds only the platform's row of the table."""

from scrubjay.platforms.webhook import PlatformSpec

SPEC = PlatformSpec(
    "slack",
    secret=lambda config: config.slack_signing_secret,
    token=lambda config: config.slack_bot_token,
    platform="Slack",
    backlog="SlackBacklog",
    socket_token=lambda config: config.slack_app_token,
    person_id=r"[UW](?=[A-Z]*\d)[A-Z0-9]{8,}",
    channel_id=r"[CDG](?=[A-Z]*\d)[A-Z0-9]{8,}",
    any_id=r"[STEUW](?=[A-Z]*\d)[A-Z0-9]+",
    link=r"[\w.:-]+/archives/(?P<channel>[A-Z\d]+)/p(?P<ts>\d+)(?P<micro>\d{6})",
)
