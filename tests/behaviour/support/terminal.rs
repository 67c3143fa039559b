//! Runs a command on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};

use rustix::pty::{self, OpenptFlags};

use super::Sandbox;

impl Sandbox {
    /// Everything that reached the screen. Each time `cue` has appeared, its line is typed.
    pub fn on_terminal(&self, line: &str, script: &[(&str, &str)]) -> String {
        self.on_terminal_then(line, script.len(), |screen, step, keyboard| {
            screen
                .contains(script[step].0)
                .then(|| writeln!(keyboard, "{}", script[step].1))
                .is_some()
        })
    }

    /// `react` is offered the screen until it has taken each of its steps.
    pub fn on_terminal_then(
        &self,
        line: &str,
        steps: usize,
        mut react: impl FnMut(&str, usize, &mut File) -> bool,
    ) -> String {
        let master =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::grantpt(&master)
            .and_then(|()| pty::unlockpt(&master))
            .unwrap();
        let name = pty::ptsname(&master, Vec::new())
            .unwrap()
            .into_string()
            .unwrap();
        let end = || File::options().read(true).write(true).open(&name).unwrap();
        let mut child = self
            .command(line)
            .env("TERM", "xterm")
            .env("NO_COLOR", "1")
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        let (mut master, mut screen, mut chunk, mut step) =
            (File::from(master), Vec::new(), [0; 4096], 0);
        while let Ok(length @ 1..) = master.read(&mut chunk) {
            screen.extend(&chunk[..length]);
            step += usize::from(
                step < steps && react(&String::from_utf8_lossy(&screen), step, &mut master),
            );
        }
        child.wait().unwrap();
        String::from_utf8(screen).unwrap().replace("\r\n", "\n")
    }
}
