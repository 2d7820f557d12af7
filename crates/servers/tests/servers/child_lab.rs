//! A lab in a process of its own, for tests that need to end it or to set its environment.
//! The child is this test binary, running only `a_lab_answers`.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use locklab_servers::{Choice, Servers};
use nix::sys::signal::{Signal, killpg};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};
use tempfile::TempDir;

use crate::{ask, redis};

const READY: &str = "the lab is ready";

#[tokio::test]
async fn a_lab_answers() {
    let servers = Servers::start(&Choice::default(), 1).await.unwrap();
    assert_eq!(ask(&servers.postgres(), "SHOW transaction_read_only").await, "off");
    assert_eq!(redis::<String>(&servers.redis()[0], "PING").unwrap(), "PONG");

    if std::env::var_os("LOCKLAB_TEST_CHILD").is_some() {
        // A stopped server is the hardest to clear up.
        servers.hang_redis(0).unwrap();
        println!("{READY}");
        match std::io::stdin().lines().next().and_then(Result::ok).as_deref() {
            Some("exit") => std::process::exit(0),
            Some("panic") => panic!("as asked"),
            _ => {}
        }
    }
}

/// A folder on a disk that any user can write to.
pub fn open_folder() -> TempDir {
    let folder = tempfile::Builder::new().prefix("locklab test é ").tempdir_in("/var/tmp").unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o1777)).unwrap();
    folder
}

pub fn entries(folder: &TempDir) -> usize {
    fs::read_dir(folder).unwrap().count()
}

pub fn lab_command(data: &TempDir) -> Command {
    lab_command_from(&std::env::current_exe().unwrap(), data)
}

pub fn lab_command_from(binary: &Path, data: &TempDir) -> Command {
    let mut command = Command::new(binary);
    command
        .args(["--exact", "child_lab::a_lab_answers", "--nocapture"])
        .env("LOCKLAB_TEST_CHILD", "1")
        .env("LOCKLAB_DATA_DIR", data.path())
        .current_dir("/")
        .process_group(0);
    command
}

/// Runs the lab to its end, and returns its standard error.
#[track_caller]
pub fn run(command: &mut Command, should_succeed: bool) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.success(), should_succeed, "{errors}");
    assert_eq!(String::from_utf8_lossy(&output.stdout).contains(READY), should_succeed);
    errors
}

pub struct ChildLab {
    child: Child,
    pub guardian: Pid,
    /// PostgreSQL and Redis.
    pub servers: Vec<Pid>,
}

impl ChildLab {
    pub fn start(data: &TempDir) -> ChildLab {
        let mut child = lab_command(data)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(READY)), "the child lab did not start");

        let system = processes();
        let children =
            system.processes().values().filter(|it| it.parent() == Some(Pid::from_u32(child.id())));
        let (guardian, servers): (Vec<_>, Vec<_>) =
            children.partition(|it| it.name().to_string_lossy().ends_with("sh"));
        assert_eq!((guardian.len(), servers.len()), (1, 2));
        ChildLab {
            child,
            guardian: guardian[0].pid(),
            servers: servers.iter().map(|it| it.pid()).collect(),
        }
    }

    pub fn tell(&mut self, ending: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{ending}").unwrap();
        self.child.wait().unwrap();
    }

    /// Signals the lab's process group, as a terminal does.
    pub fn signal(&mut self, signal: Signal) {
        signal_group(Pid::from_u32(self.child.id()), signal);
        self.child.wait().unwrap();
    }

    pub fn running_servers(&self) -> usize {
        let system = processes();
        let servers = self.servers.iter().filter_map(|&pid| system.process(pid));
        servers.filter(|it| it.status() != ProcessStatus::Zombie).count()
    }
}

pub fn signal_group(leader: Pid, signal: Signal) {
    killpg(nix::unistd::Pid::from_raw(leader.as_u32().cast_signed()), signal).unwrap();
}

fn processes() -> System {
    let mut system = System::new().unwrap();
    let basics = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, basics);
    system
}
