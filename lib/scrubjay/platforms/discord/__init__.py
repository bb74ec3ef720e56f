"""Discord. Every ack imports this file, so it holds only the platform's row of the table."""

from scrubjay.platforms.webhook import PlatformSpec

SNOWFLAKE = r"[0-9]{1,20}"
"""The pattern of every Discord id."""
SPEC = PlatformSpec(
    "discord",
    secret=lambda config: config.discord_public_key,
    token=lambda config: config.discord_token,
    platform="Discord",
    backlog="DiscordBacklog",
    socket_token=lambda config: config.discord_token,
    has_relay=True,
    any_id=SNOWFLAKE,
    link=r"(\w+\.)?discord(app)?\.com/channels/(@me|(?P<server>\d+))/(?P<channel>\d+)/(?P<ts>\d+)",
)
