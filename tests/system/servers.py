"""Real Redis servers, on a Unix socket or on loopback."""

import subprocess
import tempfile

from program import require, wait_for


class Redis:
    def __init__(self, port=0, password=None, *options):
        self.folder = tempfile.TemporaryDirectory()  # a socket's path has to be short
        self.socket = f"{self.folder.name}/redis.sock"
        self.url = f"redis://127.0.0.1:{port}" if port else f"unix://{self.socket}"
        self.password = password or ""
        self.options = ["--port", str(port), "--bind", "127.0.0.1", "--unixsocket", self.socket,
                        "--save", "", "--requirepass", self.password, *options]
        self.start()

    def start(self):
        self.process = subprocess.Popen([require("redis-server"), *self.options],
                                        cwd=self.folder.name, stdout=subprocess.DEVNULL)
        wait_for(lambda: self.ask("PING") == b"PONG")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def ask(self, *words):
        login = ["--no-auth-warning", "-a", self.password] if self.password else []
        return subprocess.run(["redis-cli", "-s", self.socket, *login, *map(str, words)],
                              capture_output=True).stdout[:-1]
