//! Under a budget, has the probes search the busy disks' queues for requests that are stuck there.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use libbpf_rs::{ProgramInput, ProgramMut};
use nix::sys::statfs::{SYSFS_MAGIC, fstatfs};

/// A search reads every slot of a queue, so one that found nothing is not soon repeated.
const REST: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct DiskSearch {
    fruitless_at: Option<Instant>,
}

impl DiskSearch {
    /// `inspect` is the program `inspect_disk_queue`. What it finds comes as `held_request` records.
    pub fn run<'a>(
        &mut self,
        inspect: &ProgramMut,
        busy_disks: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        if self.fruitless_at.is_some_and(|then| then.elapsed() < REST) {
            return Ok(());
        }
        // Partitions and stacked devices have no queues.
        let folders = busy_disks.flat_map(|disk| fs::read_dir(format!("/sys/dev/block/{disk}/mq")));
        let queues = folders.flatten().flatten().flat_map(|entry| File::open(entry.path()));
        let mut held = 0;
        // The program follows pointers that only sysfs keeps.
        for queue in
            queues.filter(|it| fstatfs(it).is_ok_and(|fs| fs.filesystem_type() == SYSFS_MAGIC))
        {
            let mut descriptor = (queue.as_raw_fd() as u64).to_ne_bytes();
            let input =
                ProgramInput { context_in: Some(&mut descriptor), ..ProgramInput::default() };
            held += inspect.test_run(input)?.return_value;
        }
        self.fruitless_at = (held == 0).then(Instant::now);
        Ok(())
    }
}
