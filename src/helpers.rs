//! The helper processes, which are this same program run again.

use std::process::exit;

use crate::engine::select;
use crate::os;

/// Lets the engine run this program again as a helper. Call it first in `main`.
///
/// In a helper process it does the helper's work and exits. Otherwise it returns at once.
/// One helper runs `select` filters within limits of time and memory. Another ends the servers'
/// processes if this program is killed. A program that does not call this has neither.
pub fn run_as_helper() {
    let arguments: Vec<_> = std::env::args_os().skip(1).take(3).collect();
    if arguments == ["internal", "reaper"] {
        os::reap();
        exit(0);
    }
    if arguments == ["internal", "select"] {
        if let Err(reason) = select::serve() {
            eprintln!("{reason}");
            exit(1);
        }
        exit(0);
    }
    os::allow_helpers();
}
