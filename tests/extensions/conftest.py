import os
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from scrubjay.core.config import read_config
from scrubjay.storage.folder import FolderStore
from scrubjay.tools.extensions.added import Caller
from scrubjay.tools.extensions.registry import Extensions
from tests.extensions.servers import git_server, shop  # noqa: F401

CALLER = Caller("slack", "U1", "Ada", "T1", "C1", is_private=False, is_admin=False)


class Process(Extensions):
    def by_name(self):
        return {tool.spec.name: tool for tool in self.tools()}

    def call(self, name, /, **arguments):
        return self.by_name()[name].run(arguments, CALLER)


@pytest.fixture
def process(tmp_path, clock, monkeypatch):
    """Each call is a new process's view of one workspace, from a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])

    def start(**env):
        store, jobs = mock.Mock(wraps=FolderStore(tmp_path / "workspace")), []
        made = Process(read_config(env), store, SimpleNamespace(put=lambda job, _: jobs.append(job)), clock)
        made.store, made.jobs = store, jobs
        return made

    with mock.patch.dict(os.environ):
        yield start
