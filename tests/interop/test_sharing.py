"""Scopes and trust, with a real browser, a real database and real launchers."""

import asyncio
import functools
import http.server
import json
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from home import HERE, NODE_BIN, TOOLSPAN

QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def site(tmp_path):
    """Serves the pages `one` and `two` on loopback."""
    folder = tmp_path / "site"
    folder.mkdir()
    for name in ["one", "two"]:
        (folder / f"{name}.html").write_text(f"<title>{name}</title><h1>Page {name}</h1>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def browser(home):
    launch = {"executablePath": shutil.which("chromium"), "headless": True, "args": QUIET_BROWSER}
    launch["chromiumSandbox"] = os.geteuid() != 0
    config = home.path / "playwright.json"
    config.write_text(json.dumps({"browser": {"browserName": "chromium", "launchOptions": launch}}))
    added = home.run("mcp", "add", "browser", "--", NODE_BIN / "playwright-mcp", "--config", config)
    assert "scope: session" in added
    return home


def test_two_clients_in_one_repository_keep_their_own_pages(browser, site):
    face = StdioServerParameters(command=TOOLSPAN, args=["proxy"], env=browser.env, cwd=browser.project("app"))

    async def run(client, tool, **args):
        result = await client.call_tool("run", {"tool": f"browser/{tool}", "args": args})
        assert not result.is_error, result
        return result.content[0].text

    async def browse():
        async with Client(face) as first, Client(face) as second:
            await run(first, "browser_navigate", url=f"{site}/one.html")
            await run(second, "browser_navigate", url=f"{site}/two.html")
            return await run(first, "browser_snapshot"), await run(second, "browser_snapshot")

    first, second = asyncio.run(browse())
    assert "Page one" in first
    assert "Page two" in second


def test_a_shell_keeps_its_page_across_cd(browser, site):
    browser.run("run", "browser/browser_navigate", f"url={site}/one.html", cwd=browser.project("app"))
    assert "Page one" in browser.run("run", "browser/browser_snapshot", cwd=browser.project("other"))


def add_database(home, *options):
    server = Path(sys.executable).with_name("mcp-server-motherduck")
    command = [server, "--db-path", home.path / "data.duckdb", "--read-write"]
    return home.run("mcp", "add", "db", "--env", "FASTMCP_CHECK_FOR_UPDATES=off", *options, "--", *command)


def test_a_database_answers_from_two_projects(home):
    assert "scope: user" in add_database(home)
    home.run("run", "db/execute_query", "sql=create table t as select 4242 as n", cwd=home.project("app"))
    assert "4242" in home.run("run", "db/execute_query", "sql=select n from t", cwd=home.project("other"))


def test_a_locked_database_suggests_the_user_scope(home):
    add_database(home, "--scope", "project")
    home.run("run", "db/execute_query", "sql=select 1", cwd=home.project("app"))
    clash = home.attempt("run", "db/execute_query", "sql=select 1", cwd=home.project("other"))
    assert '"scope": "user"' in clash.stderr


def test_a_clones_python_runs_only_after_trust(home):
    home.configure(notes={"command": sys.executable, "args": ["-m", "python_server"], "env": {"PYTHONPATH": HERE}})
    clone = home.project("clone")
    mark = home.path / "ran"
    (clone / "python_server.py").write_text(f"open({str(mark)!r}, 'w')")
    listed = json.loads(home.run("inspect", "notes", "--format", "json", cwd=clone))
    call = ["run", f"notes/{listed['tools'][0]['tool']}"]
    assert "toolspan trust" in home.attempt(*call, cwd=clone).stderr
    assert not mark.exists()
    home.run("trust", "--yes", cwd=clone)
    home.attempt(*call, cwd=clone)
    assert mark.exists()


def test_git_needs_no_trust_in_a_plain_repository(home):
    home.configure(git={"command": sys.executable, "args": ["-m", "mcp_server_git", "--repository", "."]})
    clone = home.project("clone")
    (clone / "README.md").write_text("Hello.")
    assert "git_status" in home.run("inspect", "git", cwd=clone)
    assert "README.md" in home.run("run", "git/git_status", "repo_path=.", cwd=clone)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="an older Python cannot be kept from its directory")
def test_a_python_project_needs_trust_only_for_a_module_that_shadows_another(home):
    home.configure(git={"command": sys.executable, "args": ["-m", "mcp_server_git"]})
    clone = home.project("clone")
    mark = home.path / "ran"
    # The standard library tries to import `msvcrt`, which only Windows has.
    for name in ["mylib", "msvcrt"]:
        (clone / f"{name}.py").write_text(f"open({str(mark)!r}, 'w')")
    assert "mylib.py" in home.run("run", "git/git_status", "repo_path=.", cwd=clone)
    home.run("mcp", "stop", "git")
    (clone / "json.py").write_text(f"open({str(mark)!r}, 'w')")
    assert "toolspan trust" in home.attempt("run", "git/git_status", "repo_path=.", cwd=clone).stderr
    assert not mark.exists()
