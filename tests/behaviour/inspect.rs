//! `inspect`, `instructions` and `wait`.

use insta::assert_snapshot;

use crate::support::*;

/// Two connected servers, `files` and `mail`, and a disabled one, `off`.
fn library() -> Sandbox {
    let sandbox = Sandbox::empty();
    let takes_a_path = json!({
        "type": "object",
        "properties": {
            "path": { "type": "string", "description": "Where it is" },
            "head": { "type": "integer", "minimum": 1, "default": 10 },
        },
        "required": ["path"],
    });
    let files = json!({
        "instructions": "Paths are relative.",
        "tools": [
            {
                "name": "write_file",
                "description": "Replace a file. It cannot be read back.",
                "inputSchema": takes_a_path,
            },
            {
                "name": "read_file",
                "description": "Read a file.",
                "inputSchema": takes_a_path,
                "annotations": { "readOnlyHint": true },
                "outputSchema": {
                    "type": "object",
                    "properties": { "text": { "type": "string" } },
                    "required": ["text"],
                },
            },
            { "name": "a[1]+", "inputSchema": { "type": "object" } },
        ],
    });
    let mail = json!({ "tools": [
        { "name": "Read_Inbox", "description": "Fetch mail.", "inputSchema": {} },
        { "name": "send", "description": "Old words." },
    ] });
    let mut mail_entry = sandbox.catalog("mail", &mail);
    mail_entry["toolDescriptionOverrides"] = json!({ "send": "Post a letter." });
    sandbox.servers(json!({
        "mail": mail_entry,
        "files": sandbox.catalog("files", &files),
        "off": { "command": "absent", "disabled": true },
    }));
    sandbox.ok("wait");
    sandbox
}

// Output

#[test]
fn each_target_in_each_format() {
    let sandbox = library();
    for format in ["toon", "text", "json"] {
        let transcript = sandbox.transcript(&[
            &format!("inspect --format {format}"),
            &format!("inspect files --format {format}"),
            &format!("inspect files/read_file --format {format}"),
            &format!("inspect --search read --format {format}"),
        ]);
        assert_snapshot!(format, transcript);
    }
}

#[test]
fn a_server_is_listed_in_toon_by_default() {
    let sandbox = library();
    assert_eq!(
        sandbox.ok("inspect files"),
        sandbox.ok("inspect files --format toon")
    );
}

#[test]
fn instructions_hold_the_playbook_and_each_servers_own() {
    assert_snapshot!(library().transcript(&["instructions"]));
}

#[test]
fn misuse_is_explained() {
    assert_snapshot!(library().transcript(&[
        "inspect --search ' '",
        "inspect files/read_file --search a",
        "inspect --glob",
        "inspect files --include-descriptions",
        "inspect --show-descriptions --format json",
        "inspect files --limit 0",
        "inspect file",
        "inspect files/readfile",
        "inspect files/",
        "inspect --search zebra",
        "inspect --nonsense --format json",
        "inspect --tags a --preset b",
    ]));
}

/// The argument parser would exit with 2, which toolspan keeps for a tool's own error.
#[test]
fn an_unknown_option_exits_with_1() {
    assert_eq!(Sandbox::with(&[]).run("inspect --nonsense").status, 1);
}

// Literal and glob search

/// The tools that `inspect` lists with these options, each as `server/tool`.
fn found(sandbox: &Sandbox, options: &str) -> Vec<String> {
    let listing = sandbox.json(&format!("inspect {options}"));
    let mut names = Vec::new();
    for row in listing["tools"].as_array().unwrap() {
        let server = row["server"].as_str().unwrap();
        let tool = row["tool"].as_str().unwrap();
        names.push(format!("{server}/{tool}"));
    }
    names
}

#[test]
fn a_literal_matches_any_part_of_the_full_name_in_any_case() {
    let sandbox = library();
    assert_eq!(
        found(&sandbox, "--search READ"),
        ["files/read_file", "mail/Read_Inbox"]
    );
    assert_eq!(found(&sandbox, "--search s/r"), ["files/read_file"]);
}

#[test]
fn a_star_in_a_literal_is_not_a_wildcard() {
    assert!(found(&library(), "--search '*_file'").is_empty());
}

#[test]
fn a_search_can_be_limited_to_one_server() {
    assert_eq!(found(&library(), "mail --search read"), ["mail/Read_Inbox"]);
}

#[test]
fn a_glob_matches_the_whole_name_and_has_only_two_wildcards() {
    let sandbox = library();
    let glob = |pattern: &str| found(&sandbox, &format!("--search '{pattern}' --glob"));
    assert_eq!(glob("*_file"), ["files/read_file", "files/write_file"]);
    assert_eq!(glob("MAIL/s?nd"), ["mail/send"]);
    assert_eq!(glob("*/a[1]+"), ["files/a[1]+"]);
    assert!(glob("read_file").is_empty());
}

#[test]
fn descriptions_are_searched_only_on_request() {
    let sandbox = library();
    assert!(found(&sandbox, "--search letter").is_empty());
    assert_eq!(
        found(&sandbox, "--search letter --include-descriptions"),
        ["mail/send"]
    );
    assert_eq!(
        found(&sandbox, "--search read --include-descriptions"),
        ["files/read_file", "files/write_file", "mail/Read_Inbox"]
    );
}

#[test]
fn showing_descriptions_does_not_search_them() {
    let sandbox = library();
    assert_eq!(
        found(&sandbox, "--search read --show-descriptions"),
        found(&sandbox, "--search read")
    );
}

#[test]
fn an_overridden_description_replaces_the_original() {
    let sandbox = library();
    let listing = sandbox.json("inspect --search send --show-descriptions");
    assert_eq!(listing["tools"][0]["description"], "Post a letter.");
    assert!(found(&sandbox, "--search 'old words' --include-descriptions").is_empty());
}

#[test]
fn a_limited_search_still_counts_every_match() {
    let page = library().json("inspect --search file --limit 1");
    assert_eq!(column(&page["tools"], "tool").len(), 1);
    assert_eq!(page["totalTools"], 3);
}

// Pages and cursors

/// Configures `a`, which is tagged `x` and lists its tools seven at a time, and `b`.
fn configure_paged_servers(sandbox: &Sandbox, tools_of_a: &str) {
    let options = ["--tools", tools_of_a, "--page-size", "7"];
    sandbox.servers(json!({
        "a": sandbox.entry(&options, json!({ "tags": ["x"] })),
        "b": sandbox.server(&["--tools", "50"]),
    }));
}

fn paged_servers() -> Sandbox {
    let sandbox = Sandbox::empty();
    configure_paged_servers(&sandbox, "50");
    sandbox
}

fn next_cursor(sandbox: &Sandbox, options: &str) -> String {
    let page = sandbox.json(&format!("inspect {options}"));
    page["nextCursor"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_cursor_refused(sandbox: &Sandbox, options: &str, cursor: &str) {
    sandbox
        .run(&format!("inspect {options} --cursor {cursor}"))
        .fails(1, "without --cursor");
}

#[test]
fn a_page_has_twenty_tools_whatever_the_backends_page_size() {
    let page = paged_servers().json("inspect a");
    assert_eq!(column(&page["tools"], "tool").len(), 20);
    assert_eq!(page["totalTools"], 50);
    assert_eq!(page["hasMore"], true);
}

#[test]
fn a_cursor_is_short() {
    let cursor = next_cursor(&paged_servers(), "a");
    assert!(cursor.len() < 16, "{cursor}");
}

#[test]
fn a_cursor_leads_to_the_rest_even_in_a_new_runtime() {
    let sandbox = paged_servers();
    let cursor = next_cursor(&sandbox, "a");
    sandbox.ok("serve --stop");

    let rest = sandbox.json(&format!("inspect a --all --cursor {cursor}"));
    let expected: Vec<_> = (20..50).map(|number| format!("tool_{number:04}")).collect();
    assert_eq!(column(&rest["tools"], "tool"), expected);
    assert_eq!(rest["hasMore"], false);
    assert!(rest["nextCursor"].is_null());
}

#[test]
fn a_cursor_survives_a_change_of_what_is_shown() {
    let sandbox = paged_servers();
    let cursor = next_cursor(&sandbox, "--search tool");
    sandbox.ok(&format!(
        "inspect --search tool --show-descriptions --cursor {cursor}"
    ));
}

#[test]
fn a_listings_cursor_fits_no_other_listing() {
    let sandbox = paged_servers();
    let cursor = next_cursor(&sandbox, "a");
    for other in ["b", "a --tags x", "a --search tool"] {
        assert_cursor_refused(&sandbox, other, &cursor);
    }
}

#[test]
fn the_cursor_of_a_search_fits_no_other_search() {
    let sandbox = paged_servers();
    let cursor = next_cursor(&sandbox, "--search tool");
    for other in [
        "--search too",
        "--search tool --glob",
        "--search tool --include-descriptions",
    ] {
        assert_cursor_refused(&sandbox, other, &cursor);
    }
}

#[test]
fn a_cursor_is_refused_once_the_tools_have_changed() {
    let sandbox = paged_servers();
    let cursor = next_cursor(&sandbox, "a");
    configure_paged_servers(&sandbox, "51");
    assert_cursor_refused(&sandbox, "a", &cursor);
}

#[test]
fn a_made_up_cursor_is_refused() {
    assert_cursor_refused(&paged_servers(), "a", "junk");
}

// A server that is slow to start

/// Two servers: `demo`, and `slow`, which finishes starting when the file `go` is written.
fn with_a_slow_server() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.servers(json!({
        "demo": sandbox.server(&[]),
        "slow": sandbox.server(&["--start-when", &sandbox.path("go")]),
    }));
    sandbox
}

#[test]
fn a_slow_server_is_shown_as_loading_and_holds_up_no_other() {
    let sandbox = with_a_slow_server();
    assert_eq!(sandbox.json("inspect")["servers"][1]["status"], "loading");
    assert_eq!(sandbox.ok("run demo/echo text=hi"), "hi");
}

#[test]
fn a_listing_is_marked_incomplete_until_a_slow_server_has_started() {
    let sandbox = with_a_slow_server();
    sandbox.ok("wait demo");
    let missing = json!([{
        "server": "slow",
        "status": "loading",
        "available": false,
        "reason": "still starting",
    }]);
    for line in ["inspect --search echo", "search echo", "inspect slow"] {
        let partial = sandbox.json(line);
        assert_eq!(partial["complete"], false, "{line}");
        assert_eq!(partial["sources"], missing, "{line}");
    }

    sandbox.write("go", "");
    sandbox.ok("wait");
    assert_eq!(sandbox.json("inspect --search echo")["complete"], true);
}

#[test]
fn wait_times_out_and_names_the_slow_server() {
    let sandbox = with_a_slow_server();
    sandbox.ok("wait demo");
    sandbox.run("wait --timeout 50").fails(
        1,
        "server_wait_timeout: Timed out after 50 ms waiting for slow",
    );
}

#[test]
fn wait_returns_when_every_server_is_connected() {
    let sandbox = with_a_slow_server();
    let waiting = sandbox.command("wait --format json").spawn().unwrap();
    eventually("both were started", || sandbox.count("start") == 2);
    sandbox.write("go", "");
    let report = sandbox.finish(waiting).json();
    assert_eq!(
        column(&report["servers"], "status"),
        ["connected", "connected"]
    );
}

#[test]
fn a_call_that_will_not_wait_for_a_slow_server_is_refused() {
    with_a_slow_server().run("run slow/echo text=hi --wait 0").fails(
        1,
        "server_loading: Server `slow` is still loading.\nNothing ran.\nRun `toolspan wait slow`.",
    );
}

#[test]
fn a_call_waits_for_a_slow_server_and_says_so_on_a_terminal() {
    let sandbox = with_a_slow_server();
    let screen = sandbox.on_terminal_then("run slow/echo text=awake", 1, |screen, _, _| {
        let is_waiting = screen.contains("Waiting for slow");
        if is_waiting {
            sandbox.write("go", "");
        }
        is_waiting
    });
    assert!(screen.ends_with("awake\n"), "{screen}");
}

// Servers that fail to start

/// `dead` exits at once, `missing` has no program, `never` hangs, and `demo` works.
fn with_failing_servers() -> Sandbox {
    let sandbox = Sandbox::empty();
    let says_oops = json!({ "env": { "SAY": "oops" } });
    sandbox.servers(json!({
        "dead": sandbox.entry(&["--say", "--fault", "exit-at-start"], says_oops),
        "missing": { "command": "no-such-program" },
        "never": sandbox.server(&["--start-when", "/nowhere"]),
        "demo": sandbox.server(&[]),
    }));
    sandbox
}

#[test]
fn a_failed_server_says_why_and_spares_the_others() {
    assert_snapshot!(with_failing_servers().transcript(&[
        "inspect dead",
        "run dead/echo",
        "run missing/echo --raw",
        "wait dead",
        "run demo/echo text=works",
    ]));
}

#[test]
fn wait_fails_as_soon_as_one_server_has_failed() {
    let error = with_failing_servers().error("wait --timeout 600000");
    assert_eq!(error["code"], "server_unavailable");
}
