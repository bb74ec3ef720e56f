"""The worker, and each kind of job that it runs."""
