"""A server's documents: cut into passages, stored by the operator, and looked up by turns."""
