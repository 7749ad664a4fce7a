"""A real sshd on loopback, with keys and a configuration of its own, and an `ssh` that knows only those."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")


class Lab:
    """`ssh lab` logs in, and keeps its temporary files in `scratch`.

    `stranger` has an unknown key and `impostor` a changed one. `locked` refuses ours, and `off` is off.
    """

    def __init__(self, folder):
        self.folder, self.scratch, self.bin = folder, folder / "scratch", folder / "bin"
        self.scratch.mkdir()
        self.bin.mkdir()
        with socket.socket() as first, socket.socket() as second:
            for each in (first, second):
                each.bind(("127.0.0.1", 0))
            self.port, closed = first.getsockname()[1], second.getsockname()[1]
        for key in ("host", "user", "other"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        public = {key: (folder / f"{key}.pub").read_text() for key in ("host", "other")}
        (folder / "known_hosts").write_text(f"lab {public['host']}impostor {public['other']}")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\nPermitUserRC no\n"
        )
        (folder / "ssh_config").write_text(
            "Host stranger\n HostKeyAlias stranger\n StrictHostKeyChecking no\n"
            "Host impostor\n HostKeyAlias impostor\n"
            f"Host off\n Port {closed}\n"
            f"Host !locked *\n IdentityFile {folder}/user\n"
            f"Host *\n HostName 127.0.0.1\n Port {self.port}\n User {getpass.getuser()}\n HostKeyAlias lab\n"
            f" IdentityFile {folder}/other\n IdentitiesOnly yes\n UserKnownHostsFile {folder}/known_hosts\n"
        )
        self._script(self.bin / "ssh", f'exec {shutil.which("ssh")} -F {folder}/ssh_config "$@"')

    def python(self, name="python", root=ROOT, options="", before="", tapped=False):
        """A Python on the other side. `tapped` copies all that it is sent into the file `received`."""
        threads = [f"{key}={value}" for key, value in os.environ.items() if key.endswith("_THREADS")]
        variables = " ".join([f"TMPDIR={self.scratch}", f"PYTHONPATH={root}", *threads])
        start = f"tee -a {self.folder}/received |" if tapped else "exec"
        command = f'{before}\n{start} env {variables} {shlex.quote(sys.executable)} {options} "$@"'
        return str(self._script(self.folder / name, command))

    def files(self):
        """What lies on the other side, apart from a connection's lock."""
        found = [Path(top, name) for top, _, names in os.walk(self.scratch) for name in names]
        return [path for path in found if path.name != "lock"]

    def sessions(self):
        """The process ids of sshd's children, one for each connection."""
        pid = self._process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    @contextmanager
    def running(self):
        with suppress(PermissionError):
            Path("/run/sshd").mkdir(exist_ok=True)  # only root's sshd needs it
        command = [SSHD, "-D", "-f", self.folder / "sshd_config", "-E", self.folder / "sshd.log"]
        with subprocess.Popen(command) as self._process:
            try:
                while not (self.folder / "sshd.log").exists() or "listening" not in self._log():
                    assert self._process.poll() is None, self._log()
                    time.sleep(0.02)
                yield self
            finally:
                self._process.terminate()

    def _log(self):
        return (self.folder / "sshd.log").read_text()

    def _script(self, path, text):
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path


def descendants(pid):
    """Parents come before their children."""
    with suppress(FileNotFoundError):
        for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            yield child
            yield from descendants(child)
