"""A host of git repositories on loopback. Git's own server answers, so the protocol is the real one."""

import os
import subprocess
from email.parser import BytesHeaderParser
from urllib.parse import urlsplit

from tests.standins.server import Reply, StandIn


class GitHost(StandIn):
    """Serves `folder/manual.git`. With `is_plain`, only as files, as any web server would."""

    def __init__(self, folder, is_plain=False):
        self.folder, self.is_plain = folder, is_plain
        self.repository, self._tree = folder / "manual.git", folder / "tree"
        self._tree.mkdir(parents=True)
        self._env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        self.git("init", "-q", "--initial-branch=main")
        self.git("config", "--unset", "core.worktree")
        super().__init__()
        self.host, self.address = self.url.removeprefix("http://"), f"{self.url}/manual.git"

    def git(self, *words):
        where = f"--git-dir={self.repository}", f"--work-tree={self._tree}"
        who = "-c", "user.name=Test", "-c", "user.email=test@example.com"
        subprocess.run(["git", *where, *who, *words], env=self._env, cwd=self._tree, check=True)

    def commit(self, files):
        """Each file's text, or a Path for a link, or None to delete it."""
        for name, content in files.items():
            (path := self._tree / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if content is not None:
                path.write_text(content) if isinstance(content, str) else path.symlink_to(content)
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")
        self.git("update-server-info")

    def handle(self, call):
        if self.is_plain:
            file = self.folder / call.path.lstrip("/")
            return Reply(200, file.read_bytes()) if file.is_file() else Reply(404)
        env = self._env | {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": call.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": call.method,
            "PATH_INFO": call.path,
            "QUERY_STRING": urlsplit(call.target).query,
            "CONTENT_TYPE": call.headers.get("Content-Type", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=call.raw, env=env, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(BytesHeaderParser().parsebytes(head))
        headers.pop("Content-Length", None)
        return Reply(int(headers.pop("Status", "200")[:3]), body, headers)
