"""What an operator uses: the command line, the console, the playground and imports."""
