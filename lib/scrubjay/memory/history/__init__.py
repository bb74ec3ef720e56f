"""A channel's files: what was said, and what the agent saw and did."""
