"""What the bot remembers: history, facts, notes and documents, and who may hear each."""
