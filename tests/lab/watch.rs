//! The live view, away from a terminal. Its frames are tested beside their code.

use crate::support::{json_lines, locklab, text};

#[test]
fn a_log_gets_plain_lines_that_show_the_pool_exhausted() {
    let output = locklab(
        "run stock for-update --watch --json --apps 1 --pool 3 --clients 8 --hold 100ms --duration 1200ms",
    );
    assert_eq!(json_lines(&output)[0]["verdict"], "held");
    let log = text(&output.stderr);
    assert!(
        log.contains("1 working, 2 waiting for a lock, 0 idle; queue: 5 for a connection"),
        "{log}"
    );
    assert!(!log.contains('\x1b'), "{log}");
}
