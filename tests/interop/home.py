"""A home directory of its own for toolspan."""

import json
import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLSPAN = os.environ.get("TOOLSPAN", str(HERE.parents[1] / "target/debug/toolspan"))
NODE_BIN = HERE / "node_modules/.bin"


class Home:
    def __init__(self, path):
        self.path = Path(path)
        self.env = {"HOME": str(path), "PATH": os.environ["PATH"]}

    def configure(self, **servers):
        config = self.path / ".config/toolspan/mcp.json"
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(json.dumps({"mcpServers": servers}, default=str))

    def start(self, *command, env=None, **options):
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen(command, cwd=self.path, env=self.env | (env or {}), text=True, **options)

    def attempt(self, *arguments, cwd=None):
        options = {"cwd": cwd or self.path, "env": self.env, "stdin": subprocess.DEVNULL, "timeout": 120}
        return subprocess.run([TOOLSPAN, *arguments], capture_output=True, text=True, check=False, **options)

    def project(self, name):
        subprocess.run(["git", "init", "-q", self.path / name], check=True)
        return self.path / name

    def run(self, *arguments, cwd=None):
        done = self.attempt(*arguments, cwd=cwd)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()
