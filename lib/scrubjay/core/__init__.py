"""What every other package builds on: chat types, ids, errors, time and the environment's variables."""
