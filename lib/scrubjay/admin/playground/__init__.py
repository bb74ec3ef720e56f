"""A third platform, for trying the bot with no account: a local web page, and the terminal."""
