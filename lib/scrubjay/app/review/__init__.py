"""What the bot has done, read back for people: why it said something, its recent turns, and their cost."""
