"""Plays the person at toolspan's keyboard for one client scenario of the conformance suite."""

import json
import os
import pty
import subprocess
import sys
import tempfile
import urllib.request

from home import TOOLSPAN, Home


def log_in(home):
    login = home.start(TOOLSPAN, "mcp", "login", "s", "--no-browser", stderr=subprocess.PIPE)
    for line in login.stderr:
        print(line, end="", file=sys.stderr)
        if line.startswith("http"):
            urllib.request.urlopen(line.strip()).close()
    return login.wait() == 0


def call_on_terminal(home, tool):
    """Accepts every default that the tool asks about."""
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n" * 20)
    arguments = ["a=1", "b=2"] if tool == "add_numbers" else []
    return home.start(TOOLSPAN, "run", f"s/{tool}", *arguments, stdin=terminal, stderr=terminal).wait()


def use_server(home):
    ready = home.attempt("wait")
    if ready.returncode:
        print(ready.stderr, file=sys.stderr)
        return ready.returncode
    tools = json.loads(home.run("inspect", "s", "--format", "json"))["tools"]
    return max((call_on_terminal(home, row["tool"]) for row in tools), default=0)


def main(home):
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {"clientMetadataUrl": "https://conformance-test.local/client-metadata.json"}
    if "client_id" in context:
        oauth |= {"clientId": context["client_id"], "clientSecret": context["client_secret"]}
    if "client-credentials" in os.environ["MCP_CONFORMANCE_SCENARIO"]:
        oauth["grantType"] = "client_credentials"
    home.configure(s={"url": sys.argv[-1], "oauth": oauth})
    status, logins = use_server(home), 0
    while status == 3 and logins < 3 and log_in(home):
        status, logins = use_server(home), logins + 1
    return status


with tempfile.TemporaryDirectory() as directory:
    own = Home(directory)
    try:
        sys.exit(main(own))
    finally:
        own.attempt("serve", "--stop")
