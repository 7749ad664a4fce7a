"""One run of the user's ssh, and what to tell the user when it fails."""

import shutil
import subprocess
import threading
from collections import deque
from contextlib import suppress

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.packages import pip_command
from ShuffleMixerCore.worker.outside import outside_environment
from ShuffleMixerCore.worker.remote import frames
from ShuffleMixerCore.worker.remote.address import Address
from ShuffleMixerCore.worker.remote.frames import Frame

_SSH_FAILED, _NOT_STARTED = 255, (126, 127)
_EXIT_SECONDS = 3
_INSTALL = 'Install this very copy of ShuffleMixer there, as the manual\'s page "Run on" describes'


class Connection:
    """Raises InputError when it cannot be made, or breaks. It is then of no more use."""

    def __init__(self, address: Address) -> None:
        program = shutil.which("ssh")
        if program is None:
            raise InputError(
                "This computer has no ssh. Install OpenSSH's client (on Windows under Settings > System > "
                "Optional features), and restart Slicer."
            )
        self._address, self._was_open = address, False
        self._process = subprocess.Popen(
            [program, *address.ssh_arguments()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=outside_environment(),
        )
        assert self._process.stdin
        assert self._process.stdout
        self._outgoing, self._incoming = self._process.stdin, self._process.stdout
        self._errors = deque[bytes](maxlen=30)
        self._reader = threading.Thread(target=self._errors.extend, args=[self._process.stderr], daemon=True)
        self._reader.start()
        own = frames.version()
        while self._incoming.readline() not in (frames.MARK, b""):
            pass
        self._check(self.receive().header, own)
        self._was_open = True

    @property
    def is_open(self) -> bool:
        return self._process.poll() is None

    def send(self, frame: Frame) -> None:
        try:
            frame.write(self._outgoing)
        except OSError as error:
            raise self._failure() from error

    def receive(self) -> Frame:
        try:
            return frames.read_frame(self._incoming)
        except (EOFError, OSError) as error:
            raise self._failure() from error

    def close(self) -> None:
        """The other side then stops, and removes its files."""
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._outgoing.close()

    def _check(self, hello: dict, own_version: str) -> None:
        host = self._address.host
        if hello.get("version") != own_version:
            problem = (
                f"{host} has ShuffleMixer {hello.get('version')}, and Slicer has {own_version}. {_INSTALL}."
            )
        elif hello["lacking"]:
            command = pip_command(hello["lacking"], hello["python"])
            problem = (
                f"The Python on {host} lacks {', '.join(hello['lacking'])}. Log in there and run {command}"
            )
        else:
            return
        self.close()
        raise InputError(problem)

    def _failure(self) -> InputError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self.close()
        self._reader.join(_EXIT_SECONDS)
        output = b"".join(list(self._errors)).decode(errors="replace")
        cause = self._cause(self._process.returncode, output)
        last_lines = output.strip().splitlines()[-2:]
        return InputError("\n".join([cause, *(["Its last output was:", *last_lines] if last_lines else [])]))

    def _cause(self, code: int, output: str) -> str:
        host, python, login = self._address.host, self._address.python, self._address.login_command()
        if self._was_open:
            if code == _SSH_FAILED or code < 0:
                return f"The connection to {host} broke. Check the network, then try again."
            return f"The run on {host} stopped unexpectedly. Check its free memory and disk, then try again."
        if "HOST IDENTIFICATION HAS CHANGED" in output:
            return (
                f"The key of {host} is not the one that ssh knows, so nothing was sent. Another computer may "
                "be posing as it: ask its administrator."
            )
        if "Host key verification failed" in output:
            return (
                f'ssh does not know the key of {host}, so nothing was sent. Run "{login}" in a terminal '
                "once, check the fingerprint and accept it. Then try again."
            )
        if code == _SSH_FAILED and "Permission denied" in output:
            return (
                f'{host} did not accept your key, and no password is asked for here. Make "{login}" work in '
                "a terminal without one, with ssh-copy-id and ssh-agent. Then try again."
            )
        if code == _SSH_FAILED:
            return f'{host} cannot be reached. Check its name and the network: "{login}" must work.'
        if code in _NOT_STARTED:
            return f'There is no Python "{python}" on {host}. Under "Run on", give its full path.'
        return (
            f'The Python "{python}" on {host} has no ShuffleMixer, or an older version. {_INSTALL}, or give '
            'another Python under "Run on".'
        )
