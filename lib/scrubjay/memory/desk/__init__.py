"""What the help desk stores: how each question went, and which messages solved one."""
