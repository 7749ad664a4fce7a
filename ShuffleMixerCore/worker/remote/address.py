"""Another computer and its Python, as the user names them. The panel imports this too."""

import re
import shlex
from dataclasses import dataclass

from ShuffleMixerCore.runtime.errors import InputError

_HOST = re.compile(r"(\w[\w.@-]*@)?(?P<name>\w[\w.-]*|\[[\da-fA-F:]+\])(:(?P<port>[1-9]\d{0,4}))?", re.ASCII)
_UNQUOTABLE = re.compile(r"[\\!\x00-\x1f]|^-|^$")  # some login shells read these even between quotes
_OPTIONS = {
    "BatchMode": "yes",  # nobody could answer a question
    "StrictHostKeyChecking": "yes",
    "ConnectTimeout": "15",
    "ServerAliveInterval": "10",
    "ServerAliveCountMax": "3",
    "ClearAllForwardings": "yes",
    "ForwardAgent": "no",
    "ForwardX11": "no",
    "RemoteCommand": "none",
    "RequestTTY": "no",
    "Compression": "no",  # the files are compressed already
}


@dataclass(frozen=True)
class Address:
    """`host` is `[user@]name[:port]`, where the name may be one of the user's ssh configuration."""

    host: str
    python: str

    def __post_init__(self) -> None:
        if not _HOST.fullmatch(self.host):
            raise InputError(
                f'"{self.host}" is not the name of a computer. Write it as name, user@name or '
                "user@name:port, and put any other option of ssh into its configuration file."
            )
        if _UNQUOTABLE.search(self.python):
            raise InputError(
                f'"{self.python}" is not the path of a Python on Linux or macOS. Give one such as '
                "~/shufflemixer/bin/python."
            )

    def ssh_arguments(self) -> list[str]:
        """ssh hands its command to the login shell there, so the path is quoted. It starts in the home."""
        options = [f"-o{name}={value}" for name, value in _OPTIONS.items()]
        python = re.sub("^~/", "./", self.python)
        return [
            *options,
            *self._destination(),
            shlex.join([python, "-m", "ShuffleMixerCore.worker.remote.host"]),
        ]

    def login_command(self) -> str:
        """For the user to type."""
        return " ".join(["ssh", *(part for part in self._destination() if part != "--")])

    def _destination(self) -> list[str]:
        match = _HOST.fullmatch(self.host)
        assert match
        port = ["-p", match["port"]] if match["port"] else []
        return [*port, "--", (match[1] or "") + match["name"].strip("[]")]
