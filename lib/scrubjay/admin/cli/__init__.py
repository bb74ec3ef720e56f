"""The `scrubjay` command. Each subcommand is the `command` of the module with its name."""
