"""How a worker's time is shared out. The parts must add up to less than the whole, and a test adds them."""

WORKER_SECONDS = 28 * 60
"""The platform ends a job that runs longer. infra/ sets the same figure."""
START_TURNS_SECONDS = 3 * 60
"""A job that has run this long starts no further turn, and queues itself again."""
RUN_SECONDS = 17 * 60
"""For the model and its tools, in all of a turn's attempts."""
DELIVERY_SECONDS = 3 * 60
"""How long a finished answer waits out rate limits and faults, before its job is put back."""
BACKFILL_SECONDS = 10 * 60
"""Files can make a backfill slow, so it stops here and the next run goes on."""
INDEX_SECONDS = 10 * 60
"""For making vectors, after which the job queues itself again."""
CATCH_UP_SECONDS = 8 * 60
"""No further part of a period is summed up after this, since Discord takes an answer for 15 minutes."""
ABANDONED_SECONDS = 30 * 60
"""Whatever has lain untouched this long was left by a dead worker."""
REMINDER_RETRY_SECONDS = 30
"""How long a reminder waits for the model, before its own text is posted."""
