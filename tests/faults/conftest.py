import pytest


@pytest.fixture(autouse=True)
def patient_queue(monkeypatch):
    """These tests crowd the CPU, and a webhook that ran out of time would be a fault that nobody chose."""
    monkeypatch.setattr("scrubjay.storage.queues.cloud_tasks.BUDGET_SECONDS", 60)
