"""What the model can do: the built-in tools, the operator's, approvals and reminders."""
