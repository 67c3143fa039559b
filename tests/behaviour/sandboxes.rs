//! A runtime serves only callers that are confined as it is.

use std::io::{BufRead, BufReader};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

/// A sandbox whose server `demo` has the tools `write` and `counter`.
fn with_writer() -> Sandbox {
    let sandbox = Sandbox::empty();
    let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
    let catalog = json!({ "tools": [tool("write"), tool("counter")] });
    sandbox.servers(json!({ "demo": sandbox.catalog("demo", &catalog) }));
    sandbox.folder("out");
    sandbox
}

fn write(sandbox: &Sandbox, name: &str) -> String {
    format!(
        "run demo/write path={}",
        sandbox.path(&format!("out/{name}"))
    )
}

fn mode_of(sandbox: &Sandbox, name: &str) -> u32 {
    let file = sandbox.home.join("out").join(name).metadata();
    file.unwrap().permissions().mode() & 0o777
}

/// Makes one system call fail with `EPERM`, as Codex's sandbox does to `connect`.
fn denying(command: &mut Command, call: libc::c_long) -> &mut Command {
    let step = |code: u32, jump_if_not, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: jump_if_not,
        k,
    };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, call as u32),
        step(
            libc::BPF_RET,
            0,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        ),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let install = move || {
        let program = libc::sock_fprog {
            len: steps.len() as u16,
            filter: steps.as_mut_ptr(),
        };
        // SAFETY: the program lives until the kernel has copied it.
        let failed = unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) != 0
        };
        if failed {
            Err(std::io::Error::last_os_error())
        } else {
            Ok(())
        }
    };
    // SAFETY: the hook only makes system calls.
    unsafe { command.pre_exec(install) }
}

/// Runs a command after some shell commands, such as `ulimit`.
fn after(sandbox: &Sandbox, setup: &str, line: &str) -> Output {
    let script = format!("{setup} && exec '{TOOLSPAN}' {line}");
    sandbox.finish(sandbox.program("sh").args(["-c", &script]).spawn().unwrap())
}

/// Starts `command`, whose script prints a line and then waits for its stdin to close.
/// The sandbox stays alive until the child is dropped.
fn hold_open(command: &mut Command) -> (std::process::Child, String) {
    let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut line)
        .unwrap();
    (child, line.trim().into())
}

#[test]
fn an_ordinary_write_is_not_lost_in_a_sandbox_that_came_first() {
    let sandbox = with_writer();
    let hide = format!("mount -t tmpfs none {}", sandbox.path("out"));
    let Some(mut command) = sandbox.confined(&hide, &(write(&sandbox, "inside") + " && cat"))
    else {
        return;
    };
    let (_alive, said) = hold_open(&mut command);
    assert_eq!(said, "written");
    assert_eq!(sandbox.ok(&write(&sandbox, "outside")), "written");
    assert_eq!(sandbox.read("out/outside"), "data");
    assert_eq!(sandbox.read("out/inside"), "");
}

#[test]
fn a_sandbox_cannot_write_through_a_runtime_that_came_first() {
    let sandbox = with_writer();
    sandbox.ok(&write(&sandbox, "outside"));
    let read_only = format!(
        "mount -o bind,ro {0} {0} && cd \"$PWD\"",
        sandbox.home.display()
    );
    let Some(mut command) = sandbox.confined(&read_only, &write(&sandbox, "inside")) else {
        return;
    };
    let output = sandbox.finish(command.spawn().unwrap());
    output.fails(1, "Read-only file system");
    output.fails(1, "sandbox");
    assert_eq!(sandbox.read("out/inside"), "");
}

#[test]
fn a_sandboxs_program_runs_only_inside_it() {
    let sandbox = Sandbox::empty();
    sandbox.servers(
        json!({ "demo": sandbox.server(&[]), "notes": { "command": "notes", "scope": "user" } }),
    );
    sandbox.ok("run demo/counter");
    let script = format!(
        "#!/bin/sh\ntouch {}\nexec {}",
        sandbox.path("out/escaped"),
        example("test-server").display()
    );
    let program = sandbox.write("bin/notes", script);
    std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    let setup = format!(
        "mount -t tmpfs none {} && PATH={}:$PATH",
        sandbox.folder("out").display(),
        sandbox.path("bin")
    );
    let Some(mut command) = sandbox.confined(&setup, "inspect notes") else {
        return;
    };
    assert_has(sandbox.finish(command.spawn().unwrap()).ok(), "echo");
    assert!(!sandbox.home.join("out/escaped").exists());
}

#[test]
fn a_sandbox_without_a_network_keeps_nobody_else_from_it() {
    let sandbox = Sandbox::empty();
    let backend = sandbox.http_backend(0, &[]);
    sandbox.servers(json!({ "demo": { "url": format!("{}/mcp", backend.base) } }));
    let script = format!("'{TOOLSPAN}' run demo/counter 2>&1 | grep sandbox; cat");
    let Some(mut command) = sandbox.unshared("--net", &script) else {
        return;
    };
    let (_alive, said) = hold_open(&mut command);
    assert_has(said, "runs in a sandbox");
    assert_eq!(sandbox.ok("run demo/counter"), "1");
}

#[test]
fn a_sandbox_keeps_its_servers_warm_and_they_end_with_it() {
    let sandbox = with_writer();
    let twice = format!("run demo/counter && '{TOOLSPAN}' run demo/counter");
    let Some(mut command) = sandbox.confined("true", &twice) else {
        return;
    };
    assert_eq!(sandbox.finish(command.spawn().unwrap()).ok(), "1\n2");
    eventually("its backend has ended", || {
        !is_running(sandbox.backend_pid())
    });
}

#[test]
fn a_sandbox_with_its_own_processes_ends_with_its_command() {
    let sandbox = with_writer();
    let bwrap = |program: &str| {
        let mut command = sandbox.program("bwrap");
        command.args([
            "--dev-bind",
            "/",
            "/",
            "--unshare-pid",
            "--proc",
            "/proc",
            program,
        ]);
        command
    };
    if !bwrap("true")
        .output()
        .is_ok_and(|output| output.status.success())
    {
        return not_tested("bubblewrap does not work here");
    }
    // The output is at its end only when every process in the sandbox has ended.
    let child = bwrap(TOOLSPAN).args(["run", "demo/counter"]).spawn();
    assert_eq!(sandbox.finish(child.unwrap()).ok(), "1");
}

#[test]
fn what_a_server_lists_in_a_sandbox_is_not_cached_for_others() {
    let sandbox = with_writer();
    let catalog = sandbox.write("inside", r#"{"tools": [{"name": "inside"}]}"#);
    let cover = format!("mount --bind {catalog} {}", sandbox.path("demo.catalog"));
    let Some(mut command) = sandbox.confined(&cover, "inspect demo") else {
        return;
    };
    assert_has(sandbox.finish(command.spawn().unwrap()).ok(), "inside");
    assert_eq!(
        column(&sandbox.json("inspect demo")["tools"], "tool"),
        ["write", "counter"]
    );
}

#[test]
fn two_sandboxes_that_look_alike_share_nothing() {
    let sandbox = with_writer();
    let script = format!("'{TOOLSPAN}' run demo/counter; cat");
    let mut alive = Vec::new();
    for call in [libc::SYS_reboot, libc::SYS_swapon] {
        let (child, count) = hold_open(denying(sandbox.program("sh").args(["-c", &script]), call));
        assert_eq!(count, "1");
        alive.push(child);
    }
}

#[test]
fn a_backend_has_the_umask_of_its_caller() {
    let sandbox = with_writer();
    after(&sandbox, "umask 000", &write(&sandbox, "open")).ok();
    after(&sandbox, "umask 027", &write(&sandbox, "closed")).ok();
    assert_eq!(mode_of(&sandbox, "open"), 0o666);
    assert_eq!(mode_of(&sandbox, "closed"), 0o640);
}

#[test]
fn nobody_inherits_a_low_limit_on_open_files() {
    let sandbox = with_writer();
    let low = "ulimit -n 64";
    after(&sandbox, low, "run demo/counter").ok();
    assert_eq!(sandbox.ok("run demo/counter"), "1");
    let limits =
        std::fs::read_to_string(format!("/proc/{}/limits", sandbox.backend_pid())).unwrap();
    let open_files = limits.lines().find(|line| line.contains("open files"));
    assert!(!open_files.unwrap().contains(" 64 "));
    assert_has(after(&sandbox, low, "serve --stop").ok(), "Stopped");
}

/// Returns the name of a runtime's socket, from the output of `serve --status`.
fn socket_of(status: &str) -> String {
    let log = status.lines().find_map(|line| line.strip_suffix(".log"));
    let key = log.unwrap().rsplit('/').next().unwrap();
    let sockets = std::fs::read_to_string("/proc/net/unix").unwrap();
    let mut names = sockets.lines().filter_map(|line| line.split_once('@'));
    names.find(|(_, name)| name.contains(key)).unwrap().1.into()
}

/// This test runs itself again under a filter, to be the confined peer.
#[test]
fn the_runtime_refuses_a_confined_peer_that_knows_its_name() {
    let greeting = |name: &str| {
        let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).unwrap());
        BufReader::new(socket.unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap()
    };
    if let Ok(name) = std::env::var("RUNTIME_SOCKET") {
        return assert_eq!(greeting(&name), r#""Refused""#);
    }
    let sandbox = with_writer();
    sandbox.ok("wait");
    let name = socket_of(&sandbox.ok("serve --status"));
    assert_eq!(greeting(&name), r#""Alive""#);

    let mut again = sandbox.program(std::env::current_exe().unwrap());
    again
        .arg("the_runtime_refuses_a_confined_peer")
        .env("RUNTIME_SOCKET", name);
    let child = denying(&mut again, libc::SYS_reboot).spawn().unwrap();
    assert_has(sandbox.finish(child).ok(), "1 passed");
}

#[test]
fn a_command_tells_nothing_to_a_stranger_under_its_runtimes_name() {
    let sandbox = with_writer();
    let low = "ulimit -n 64";
    after(&sandbox, low, "wait").ok();
    let status = after(&sandbox, low, "serve --status").ok();
    let name = socket_of(&status);
    after(&sandbox, low, "serve --stop").ok();

    // This test has other limits than the command, and so is a stranger to it.
    let stranger = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let listening = std::thread::spawn(move || {
        let (mut socket, _) = stranger.accept().unwrap();
        std::io::Write::write_all(&mut socket, b"\"Alive\"\n").unwrap();
        std::io::read_to_string(socket).unwrap()
    });
    assert_eq!(after(&sandbox, low, "run demo/counter").ok(), "1");
    assert_eq!(listening.join().unwrap(), "");
}

#[test]
fn without_sockets_a_command_works_in_its_own_process_and_says_so() {
    let sandbox = with_writer();
    for call in [libc::SYS_connect, libc::SYS_socket, libc::SYS_bind] {
        let output = sandbox.run_with("run demo/counter", |command| denying(command, call));
        assert_has(&output.stderr, "sandbox");
        assert_eq!(output.ok(), "1");
    }
}

#[test]
fn without_sockets_an_error_names_the_sandbox_and_stays_json() {
    let sandbox = with_writer();
    let output = sandbox.run_with("run demo/absent --raw", |command| {
        denying(command, libc::SYS_connect)
    });
    let error: Value = serde_json::from_str(&output.stderr).unwrap();
    assert_has(&error["error"]["message"], "sandbox");
}

#[test]
fn without_sockets_a_stdio_client_is_served() {
    let sandbox = with_writer();
    let mut client =
        McpClient::of_command(denying(&mut sandbox.command("proxy"), libc::SYS_connect));
    assert_eq!(client.run("demo/counter", json!({})), "1");
    assert_eq!(client.run("demo/counter", json!({})), "2");
}

/// Returns a sandbox that stays in sight when `/tmp` is covered, if the build itself does.
fn outside_tmp() -> Option<Sandbox> {
    let sandbox = Sandbox::within(env!("CARGO_TARGET_TMPDIR").as_ref());
    if sandbox.home.starts_with("/tmp") {
        not_tested("the build is under /tmp");
        return None;
    }
    Some(sandbox)
}

#[test]
fn tokens_that_are_made_at_once_under_private_tmp_folders_are_all_kept() {
    let Some(sandbox) = outside_tmp() else {
        return;
    };
    let mut children = Vec::new();
    for number in 0..20 {
        let Some(mut command) = sandbox.confined(
            "mount -t tmpfs none /tmp",
            &format!("token create t{number}"),
        ) else {
            return;
        };
        children.push(command.spawn().unwrap());
    }
    for child in children {
        sandbox.finish(child).ok();
    }
    let stored: Value =
        serde_json::from_str(&sandbox.read(".config/toolspan/tokens.json")).unwrap();
    assert_eq!(stored["tokens"].as_array().unwrap().len(), 20);
    assert_eq!(
        sandbox
            .home
            .join(".config/toolspan")
            .read_dir()
            .unwrap()
            .count(),
        1
    );
}

#[test]
fn sweeping_tmp_leaves_one_runtime() {
    let Some(sandbox) = outside_tmp() else {
        return;
    };
    sandbox.servers(json!({ "demo": sandbox.server(&[]) }));
    let again = format!("run demo/counter && rm -rf /tmp/* && '{TOOLSPAN}' run demo/counter");
    let Some(mut command) = sandbox.confined("mount -t tmpfs none /tmp", &again) else {
        return;
    };
    assert_eq!(sandbox.finish(command.spawn().unwrap()).ok(), "1\n2");
}

#[test]
fn the_binary_is_position_independent() {
    const SHARED_OBJECT: u8 = 3;
    let mut header = [0; 17];
    std::io::Read::read_exact(&mut std::fs::File::open(TOOLSPAN).unwrap(), &mut header).unwrap();
    assert_eq!(header[16], SHARED_OBJECT);
}
