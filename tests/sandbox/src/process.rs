//! Child processes that end with their owner, and waiting for what they do.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

const PATIENCE: Duration = Duration::from_secs(60);

/// In tests, Go programs trade memory for CPU. Benchmarks run them as users do.
pub(crate) const GO_GC: (&str, &str) = ("GOGC", if cfg!(debug_assertions) { "400" } else { "100" });

/// Runs a shell command when this process ends, however it ends: the pipe closes even on SIGKILL.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    pub fn new(script: &str, argument: impl AsRef<std::ffi::OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {script}"), "watchdog"]).arg(argument).process_group(0);
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Process {
    pub id: u32,
    /// The watchdog goes once the child is reaped, as its id may then be reused.
    running: Mutex<(Child, Option<Watchdog>)>,
    output: PathBuf,
}

impl Process {
    /// Standard output and error go to `output` with the extensions `out` and `err`.
    pub fn spawn(command: &mut Command, output: &Path) -> Self {
        let file = |extension| File::create(output.with_extension(extension)).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file("out"))
            .stderr(file("err"))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let watchdog = Watchdog::new(r#"kill -9 "$1""#, child.id().to_string());
        Self { id: child.id(), running: Mutex::new((child, Some(watchdog))), output: output.into() }
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.output.with_extension("out")).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.output.with_extension("err")).unwrap()
    }

    pub fn peak_memory_mib(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id)).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// The CPU time of all its threads so far, in user and kernel mode.
    pub fn cpu_seconds(&self) -> f64 {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id)).unwrap();
        stat.rsplit_once(") ")
            .unwrap()
            .1
            .split(' ')
            .skip(11)
            .take(2)
            .map(|ticks| ticks.parse::<f64>().unwrap())
            .sum::<f64>()
            / TICKS_PER_SECOND
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        let (child, watchdog) = &mut *self.running.lock().unwrap();
        child.try_wait().unwrap().inspect(|_| *watchdog = None)
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&self) -> ExitStatus {
        self.end(Signal::TERM)
    }

    pub fn kill(&self) {
        self.end(Signal::KILL);
    }

    fn end(&self, signal: Signal) -> ExitStatus {
        if self.exit_status().is_none() {
            kill_process(Pid::from_raw(self.id as i32).unwrap(), signal).unwrap();
        }
        eventually("the process exits", || self.exit_status().is_some());
        self.exit_status().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[track_caller]
pub fn eventually(what: &str, mut test: impl FnMut() -> bool) {
    let start = Instant::now();
    while !test() {
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        // Each try may start a kubectl, which takes CPU from what is being waited for.
        sleep((start.elapsed() / 5).clamp(Duration::from_millis(25), Duration::from_millis(500)));
    }
}

/// Below the range of ephemeral ports, so that no outgoing connection takes it before its server starts.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut taken = TAKEN.lock().unwrap();
    let port = std::iter::repeat_with(|| fastrand::u16(12000..32000))
        .find(|port| !taken.contains(port) && TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap();
    taken.push(port);
    port
}

/// The status and body of a plain HTTP request.
pub fn http_get(address: SocketAddr, path: &str) -> Option<(u16, String)> {
    let mut socket = TcpStream::connect(address).ok()?;
    socket.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
    socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).ok()?;
    let mut response = String::new();
    socket.read_to_string(&mut response).ok()?;
    Some((response.split(' ').nth(1)?.parse().ok()?, response.split_once("\r\n\r\n")?.1.into()))
}
