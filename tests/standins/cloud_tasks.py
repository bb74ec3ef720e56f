"""Two Cloud Tasks queues, which deliver their tasks over HTTP, and the metadata server that goes with them.

    with CloudTasks([first_worker_url, second_worker_url], twice=True) as tasks:
        ...  # start the product with tasks.env, and send it an event
        tasks.idle()
        assert tasks.violations == []

Unlike the service, it sends an OIDC token (unsigned) over plain HTTP, and delivers to loopback only.
"""

import base64
import itertools
import json
import os
import re
import ssl
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlsplit

import requests

from tests.processes import wait_until
from tests.standins.metadata import Metadata
from tests.standins.server import Refusal, Reply, StandIn

QUEUE = "projects/example/locations/us-central1/queues/scrubjay"
BACKGROUND_QUEUE = f"{QUEUE}-background"
INVOKER = "invoker@example.iam.gserviceaccount.com"
MAX_TASK_BYTES = 1024 * 1024
HORIZON_SECONDS = 30 * 24 * 3600
BILLING_UNIT_BYTES = 32 * 1024


@dataclass
class Task:
    queue: str
    id: str
    url: str
    headers: dict
    body: bytes
    oidc: dict | None
    deadline_seconds: float
    due: float  # Unix time
    state: str = "waiting"  # then running, and done or dropped
    attempts: int = 0
    deliveries: list = field(default_factory=list)  # (URL, status or None)

    @property
    def job(self):
        return json.loads(self.body)


def error(status, name, message):
    return {"error": {"code": status, "message": message, "status": name}}


def _require(condition, message):
    if not condition:
        raise Refusal(400, error(400, "INVALID_ARGUMENT", message), violation=message)


class CloudTasks(StandIn):
    """`workers` are URLs that take turns in place of each task's own, like instances of one service.

    With `twice`, each attempt goes to two of them at once, and a 2xx from either ends the task.
    """

    def __init__(self, workers=(), *, twice=False):
        self.workers = list(workers)
        self.twice = twice
        self.backoff_seconds = 0.1
        self.max_backoff_seconds = 1
        self.max_attempts = 100
        self.max_concurrent_dispatches = {QUEUE: 1000, BACKGROUND_QUEUE: 1000}
        self.tasks = {}  # by queue and id, finished ones included
        self.operations = Counter()  # "create" and "deliver", in billing units
        self.metadata = Metadata()
        self._held = False
        self._turns = itertools.count()
        super().__init__()
        self.metadata.violations = self.violations
        threading.Thread(target=self._dispatch, daemon=True).start()

    @property
    def env(self):
        """All that the product needs but SCRUBJAY_KEY."""
        return {
            **self.metadata.env,
            "CLOUD_TASKS_API_BASE": self.url,
            "SCRUBJAY_QUEUE": QUEUE,
            "SCRUBJAY_BACKGROUND_QUEUE": BACKGROUND_QUEUE,
            "SCRUBJAY_INVOKER": INVOKER,
            **({"SCRUBJAY_WORKER_URL": self.workers[0]} if self.workers else {}),
        }

    def close(self):
        super().close()
        self.metadata.close()

    def use_tls(self, folder):
        """Serve HTTPS from now on. Returns the self-signed certificate, which is made in `folder`."""
        certificate, key = folder / "certificate.pem", folder / "key.pem"
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=tasks"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
        subprocess.run([*command.split(), *names], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return certificate

    def hold(self):
        """Accept tasks, but start no delivery until `release`."""
        with self.lock:
            self._held = True

    def release(self):
        self._held = False

    def advance(self, seconds):
        """Bring every waiting task this much nearer."""
        with self.lock:
            for task in self.tasks.values():
                task.due -= seconds

    def pending(self, within=float("inf")):
        """The tasks that are running, or due within so many seconds."""
        with self.lock:
            unfinished = [task for task in self.tasks.values() if task.state in ("waiting", "running")]
            return [task for task in unfinished if task.due <= time.time() + within]

    def idle(self, seconds=60, within=30):
        """Wait until nothing is pending, tasks for the further future aside."""
        return wait_until(lambda: not self.pending(within), seconds)

    def handle(self, call):
        scheme, _, token = call.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer" or not self.metadata.accepts(token):
            raise Refusal(
                401, error(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.")
            )
        queue = call.path.removeprefix("/v2/").removesuffix("/tasks")
        if (call.method, call.path) != ("POST", f"/v2/{queue}/tasks") or queue not in (
            QUEUE,
            BACKGROUND_QUEUE,
        ):
            raise Refusal(404, error(404, "NOT_FOUND", "Queue does not exist."))
        _require(isinstance(call.body, dict) and "task" in call.body, "The body must be JSON with a task.")
        task = _read_task(queue, call.body["task"])
        self.operations["create"] += _units(task)
        if (queue, task.id) in self.tasks:
            raise Refusal(409, error(409, "ALREADY_EXISTS", "Requested entity already exists"))
        self.tasks[queue, task.id] = task
        return Reply(200, {"name": f"{queue}/tasks/{task.id}", "view": "BASIC"})

    def _dispatch(self):
        while not self._closed.wait(0.01):
            with self.lock:
                due = [] if self._held else self.pending(0)
                running = Counter(task.queue for task in due if task.state == "running")
                for task in due:
                    has_room = running[task.queue] < self.max_concurrent_dispatches[task.queue]
                    if task.state == "waiting" and has_room:
                        task.state = "running"
                        running[task.queue] += 1
                        turn = next(self._turns)
                        workers = self.workers or [task.url]
                        urls = [workers[(turn + copy) % len(workers)] for copy in range(1 + self.twice)]
                        self.operations["deliver"] += _units(task) * len(urls)
                        threading.Thread(target=self._attempt, args=(task, urls), daemon=True).start()

    def _attempt(self, task, urls):
        with ThreadPoolExecutor(len(urls)) as pool:
            statuses = list(pool.map(lambda url: self._deliver(task, url), urls))
        with self.lock:
            task.deliveries += zip(urls, statuses, strict=True)
            task.attempts += 1
            if any(status and 200 <= status < 300 for status in statuses):
                task.state = "done"
            elif task.attempts >= self.max_attempts:
                task.state = "dropped"
            else:
                backoff = self.backoff_seconds * 2 ** (task.attempts - 1)
                task.state, task.due = "waiting", time.time() + min(backoff, self.max_backoff_seconds)

    def _deliver(self, task, url):
        if urlsplit(url).hostname != "127.0.0.1":
            self.violations.append(f"A task for {url} was not delivered: give the stand-in a loopback worker")
            return None
        statuses = [status for _, status in task.deliveries if status]
        headers = {
            "Content-Type": "application/octet-stream",
            **task.headers,
            "User-Agent": "Google-Cloud-Tasks",
            "X-CloudTasks-QueueName": task.queue.rpartition("/")[2],
            "X-CloudTasks-TaskName": task.id,
            "X-CloudTasks-TaskETA": f"{task.due:.6f}",
            "X-CloudTasks-TaskRetryCount": str(task.attempts),
            "X-CloudTasks-TaskExecutionCount": str(sum(status < 500 for status in statuses)),
        }
        if statuses:
            headers["X-CloudTasks-TaskPreviousResponse"] = str(statuses[-1])
        if task.oidc:
            claims = {"aud": task.oidc.get("audience", task.url), "email": task.oidc["serviceAccountEmail"]}
            parts = (
                base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims)
            )
            headers["Authorization"] = "Bearer " + "".join(f"{part.decode().rstrip('=')}." for part in parts)
        with requests.Session() as session:
            session.trust_env = False
            try:
                return session.post(
                    url, task.body, headers=headers, timeout=task.deadline_seconds, allow_redirects=False
                ).status_code
            except requests.RequestException:
                return None


def _units(task):
    return len(task.body) // BILLING_UNIT_BYTES + 1


def _read_task(queue, fields):
    request = fields.get("httpRequest", {})
    unknown = set(fields) - {"name", "scheduleTime", "dispatchDeadline", "httpRequest"}
    unknown |= set(request) - {"url", "httpMethod", "headers", "body", "oidcToken"}
    unknown |= set(request.get("oidcToken", {})) - {"serviceAccountEmail", "audience"}
    _require(not unknown, f"Unknown fields: {sorted(unknown)}")
    parent, _, task_id = fields.get("name", f"{queue}/tasks/{os.urandom(8).hex()}").rpartition("/tasks/")
    _require(parent == queue, "The task's name must start with its queue's.")
    _require(re.fullmatch(r"[A-Za-z0-9_-]{1,500}", task_id), "A task id is 1 to 500 of A-Z a-z 0-9 - _")
    _require(re.match("https?://", request.get("url", "")), "The url must start with http:// or https://")
    _require(request.get("httpMethod", "POST") == "POST", "The stand-in delivers by POST only.")
    oidc = request.get("oidcToken")
    _require(oidc is None or oidc.get("serviceAccountEmail") == INVOKER, "Unknown service account.")
    body, headers = base64.b64decode(request.get("body", ""), validate=True), request.get("headers", {})
    size = len(body) + len(json.dumps({**fields, "httpRequest": {**request, "body": ""}}))
    _require(size <= MAX_TASK_BYTES, "Task size too large")
    deadline = re.fullmatch(r"(\d+(\.\d+)?)s", fields.get("dispatchDeadline", "600s"))
    _require(deadline and 15 <= float(deadline[1]) <= 1800, "dispatchDeadline must be from 15s to 1800s.")
    due = time.time()
    if when := fields.get("scheduleTime"):
        rfc_3339 = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)"
        _require(re.fullmatch(rfc_3339, when), "scheduleTime must be an RFC 3339 time.")
        due = max(due, datetime.fromisoformat(when).timestamp())
        _require(due <= time.time() + HORIZON_SECONDS, "scheduleTime is more than 720h in the future.")
    return Task(queue, task_id, request["url"], headers, body, oidc, float(deadline[1]), due)
