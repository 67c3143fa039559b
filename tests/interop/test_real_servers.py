"""Published servers and the official SDKs' clients."""

import asyncio
import json
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from home import HERE, NODE_BIN, TOOLSPAN

PYTHON_SERVER = [sys.executable, str(HERE / "python_server.py")]


@pytest.fixture
def everyday(home):
    (home.path / "README.md").write_text("Hello from the README.\n")
    subprocess.run(["git", "init", "-q", home.path], check=True)
    home.configure(
        filesystem={"command": NODE_BIN / "mcp-server-filesystem", "args": ["."]},
        everything={"command": NODE_BIN / "mcp-server-everything"},
        memory={"command": NODE_BIN / "mcp-server-memory", "env": {"MEMORY_FILE_PATH": home.path / "memory.jsonl"}},
        git={"command": Path(sys.executable).with_name("mcp-server-git")},
    )
    return home


def through_sdk(home, *calls):
    client = home.start("node", HERE / "sdk_client.js", TOOLSPAN, json.dumps(calls), stdout=subprocess.PIPE)
    return json.loads(client.communicate(timeout=120)[0])


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    try:
        return urllib.request.urlopen(request).read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.read().decode()


@contextmanager
def listening(home, command):
    """Runs a server on a free port, which it gets as PORT and as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = home.start(*command, str(port), env={"PORT": str(port)})
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def test_the_shell_and_the_typescript_client_share_backends(everyday):
    assert everyday.run("run", "filesystem/read_text_file", "path=./README.md") == "Hello from the README."
    everyday.run("wait")
    assert "filesystem,read_text_file" in everyday.run("inspect", "--search", "read")
    signature = everyday.run("inspect", "filesystem/read_text_file")
    assert "read_text_file(path: string" in signature
    assert "README.md" in everyday.run("run", "git/git_status", "repo_path=.")
    assert "Started" in everyday.run("run", "everything/toggle-simulated-logging")

    names, found, inspected, text, toggled = through_sdk(
        everyday,
        ["search", {"query": "read", "mode": "literal"}],
        ["inspect", {"target": "filesystem/read_text_file"}],
        ["run", {"tool": "filesystem/read_text_file", "args": {"path": "./README.md"}}],
        ["run", {"tool": "everything/toggle-simulated-logging"}],
    )
    assert names == "inspect search run"
    assert "filesystem,read_text_file" in found
    assert (inspected, text) == (signature, "Hello from the README.\n")
    assert "Stopped" in toggled


def test_a_misspelled_dry_run_edits_nothing_on_any_face(everyday):
    args = {"path": "README.md", "edits": [{"oldText": "Hello", "newText": "Gone"}], "dry_run": True}
    call = {"tool": "filesystem/edit_file", "args": args}
    url = everyday.run("serve", "--background", "--no-auth", "--port", "0")
    everyday.run("wait")
    answers = [
        everyday.attempt("run", call["tool"], "--args", json.dumps(args)).stderr,
        everyday.attempt("run", call["tool"], "--args", json.dumps(args), "--url", url).stderr,
        through_sdk(everyday, ["run", call])[1],
        post(url.replace("/mcp", "/api/v1/tool-invocations"), call),
        post(url, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "run", "arguments": call}}),
    ]
    assert all("Did you mean `dryRun`?" in answer for answer in answers), answers
    assert (everyday.path / "README.md").read_text() == "Hello from the README.\n"


def test_a_large_file_is_copied_without_passing_the_client(everyday):
    body = "".join(f"line {number} of the log\n" for number in range(100_000))
    (everyday.path / "big.log").write_text(body)
    preview = through_sdk(everyday, ["run", {"tool": "filesystem/read_text_file", "args": {"path": "big.log"}}])[1]
    handle = preview.split("Saved as ")[1][:7]
    args = {"path": "copy.log", "content": {"$saved": handle}}
    written = through_sdk(everyday, ["run", {"tool": "filesystem/write_file", "args": args}])[1]
    assert len(preview) + len(written) < 5000
    assert (everyday.path / "copy.log").read_text() == body


@pytest.mark.parametrize(("transport", "path"), [("sse", "/sse"), ("streamableHttp", "/mcp")])
def test_the_typescript_server_over_http(home, transport, path):
    with listening(home, [NODE_BIN / "mcp-server-everything", transport]) as base:
        home.configure(web={"url": base + path})
        assert "5" in home.run("run", "web/get-sum", "a=2", "b=3")
        link = json.loads(home.run("run", "web/get-resource-links", "count=2", "--raw"))[-1]["uri"]
        assert "Resource" in home.run("read", link)


@pytest.mark.parametrize(("protocol", "revision"), [("auto", "2025-11-25"), ("modern", "2026-07-28")])
def test_the_python_server_in_both_eras(home, protocol, revision):
    with listening(home, PYTHON_SERVER) as base:
        child = {"command": PYTHON_SERVER[0], "args": PYTHON_SERVER[1:], "protocol": protocol}
        home.configure(child=child, web={"url": f"{base}/mcp", "protocol": protocol})
        assert [home.run("run", f"{server}/add", "a=2", "b=3") for server in ("child", "web")] == ["5", "5"]
        instances = json.loads(home.run("mcp", "status", "--format", "json"))["instances"]
        assert [row["protocol"] for row in instances] == [revision, revision]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("face", ["stdio", "http"])
def test_the_python_client_on_both_faces(home, face, mode):
    home.configure(python={"command": PYTHON_SERVER[0], "args": PYTHON_SERVER[1:]})
    if face == "http":
        server = home.run("serve", "--background", "--no-auth", "--port", "0")
    else:
        server = StdioServerParameters(command=TOOLSPAN, args=["proxy"], env=home.env, cwd=home.path)

    async def converse():
        async with Client(server, mode=mode) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            result = await client.call_tool("run", {"tool": "python/add", "args": {"a": 2, "b": 3}})
            return names, result.content[0].text, client.protocol_version

    revision = "2025-11-25" if mode == "legacy" else "2026-07-28"
    assert asyncio.run(converse()) == (["inspect", "search", "run"], "5", revision)
