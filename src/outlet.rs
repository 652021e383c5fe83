//! Standard output and error, behind a buffer and a thread each. A write to a pipe that nobody reads
//! blocks for ever, and that must not stop the reviews.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;

const CAPACITY: usize = 1 << 20;
/// Under load, this lets lines gather into one write.
const PAUSE: Duration = Duration::from_millis(2);

pub struct Outlet {
    buffer: Mutex<Buffer>,
    changed: Condvar,
    dropped: Counter,
}

#[derive(Default)]
struct Buffer {
    waiting: Vec<u8>,
    is_writing: bool,
}

impl Outlet {
    /// `dropped` counts the lines that never reach `sink`.
    pub fn new(sink: impl Write + Send + 'static, dropped: Counter) -> Arc<Self> {
        let outlet = Arc::new(Self { buffer: Mutex::default(), changed: Condvar::new(), dropped });
        let writer = outlet.clone();
        std::thread::spawn(move || writer.pour_into(sink));
        outlet
    }

    /// Never waits. While the buffer is full, lines are dropped whole.
    pub fn send(&self, line: &[u8]) {
        let mut buffer = self.buffer.lock();
        if buffer.waiting.len() >= CAPACITY {
            self.dropped.inc();
            return;
        }
        buffer.waiting.extend_from_slice(line);
        self.changed.notify_all();
    }

    /// Waits until everything is written, for at most `patience`.
    pub fn drain(&self, patience: Duration) {
        let is_busy = |buffer: &mut Buffer| buffer.is_writing || !buffer.waiting.is_empty();
        self.changed.wait_while_for(&mut self.buffer.lock(), is_busy, patience);
    }

    fn pour_into(&self, mut sink: impl Write) {
        loop {
            let lines = {
                let mut buffer = self.buffer.lock();
                buffer.is_writing = false;
                self.changed.notify_all();
                self.changed.wait_while(&mut buffer, |buffer| buffer.waiting.is_empty());
                buffer.is_writing = true;
                std::mem::take(&mut buffer.waiting)
            };
            if sink.write_all(&lines).is_err() {
                self.dropped.inc_by(lines.iter().filter(|byte| **byte == b'\n').count() as u64);
            }
            std::thread::sleep(PAUSE);
        }
    }
}

/// For the log, which writes one whole line at a time.
impl Write for &Outlet {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.send(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn lines_that_nobody_reads_are_dropped_whole_and_counted() {
        let (mut reader, writer) = io::pipe().unwrap();
        let dropped = Counter::default();
        let (outlet, line) = (Outlet::new(writer, dropped.clone()), format!("{}\n", "x".repeat(999)));
        (0..5000).for_each(|_| outlet.send(line.as_bytes()));

        let kept = 5000 - dropped.get() as usize;
        assert!((1000..2500).contains(&kept), "{kept}");
        let mut text = vec![0; kept * line.len()];
        reader.read_exact(&mut text).unwrap();
        assert!(text == line.repeat(kept).as_bytes());
    }
}
