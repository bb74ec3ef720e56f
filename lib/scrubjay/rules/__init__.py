"""What the operator allows: the settings, the policy that follows from them, and what has been erased."""
