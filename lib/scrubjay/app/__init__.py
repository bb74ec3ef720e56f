"""The running service: its webhooks, its worker and jobs, and its health."""
