"""`scrubjay eval`: an operator's questions, the turns that answer them, and their scores."""
