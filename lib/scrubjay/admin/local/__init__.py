"""A private Letta App Server and a demo model, for running with no account and no set-up."""
