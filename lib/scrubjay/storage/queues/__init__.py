"""Jobs, and the queues that carry them from a webhook to a worker."""
