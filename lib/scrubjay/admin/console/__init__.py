"""`scrubjay console`: an operator's local page on a workspace."""
