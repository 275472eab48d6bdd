//! Reading the time from the project's file systems, whose clocks set the times of files and may
//! differ from the system's clock.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use rustix::fs::{Timespec, Timestamps, UTIME_NOW};

use super::stamp::Stamp;
use super::{Error, Journal};
use crate::process::{self, Nanos};

/// The time at the start of a scan, by the clocks of the file systems that it covers.
#[derive(Debug, Clone)]
pub struct Clock {
    /// The time on each device. The first reading is from the store's device.
    readings: Vec<(u64, Nanos)>,
    /// Whether every reading agrees with the system's clock. A file server's clock may not.
    pub is_exact: bool,
}

impl Clock {
    /// The coarsest timestamps in use, FAT's, are two seconds apart.
    const MARGIN: Nanos = 3_000_000_000;
    /// The kernel takes a file's times from a clock that lags by up to one tick.
    pub const LAG: Nanos = 15_000_000;

    /// Reads the clocks by touching a file in the store, and a nameless temp file in each of
    /// `roots` that is on another device.
    pub fn read(journal: &Journal, roots: &[PathBuf]) -> Result<Self, Error> {
        let reading = |file: fs::File| {
            let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
            rustix::fs::futimens(&file, &Timestamps { last_access: now, last_modification: now })?;
            file.metadata().map(|metadata| (metadata.dev(), Stamp::of(&metadata).modified))
        };
        let (store, started) = (&journal.store, process::now());
        let mut readings = vec![reading(store.file("clock")?).map_err(|e| store.io_error(e))?];
        for root in roots {
            if fs::metadata(root).is_ok_and(|root| readings.iter().all(|it| it.0 != root.dev())) {
                readings.extend(tempfile::tempfile_in(root).and_then(reading));
            }
        }
        let meanwhile = started - Self::LAG..=process::now();
        Ok(Self { is_exact: readings.iter().all(|it| meanwhile.contains(&it.1)), readings })
    }

    /// The same clocks as they stood at `time`.
    pub fn earlier(&self, time: Nanos) -> Self {
        let readings =
            self.readings.iter().map(|&(device, _)| (device, time - Self::LAG)).collect();
        Self { readings, ..*self }
    }

    /// The earliest time that a file written since the scan began can have.
    pub fn start(&self) -> Nanos {
        self.readings.iter().map(|reading| reading.1).min().unwrap_or_default()
    }

    /// The start of the scan by the clock of `device`. A file on that device with an earlier time
    /// has not been touched since the scan began.
    pub fn start_on(&self, device: u64) -> Nanos {
        let own = self.readings.iter().find(|reading| reading.0 == device);
        own.map_or(self.readings[0].1 - Self::MARGIN, |reading| reading.1)
    }
}

/// When a file was created, where the file system records that.
pub fn birth(metadata: &Metadata) -> Option<Nanos> {
    let age = metadata.created().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(age.as_nanos() as Nanos).filter(|&born| born > 0)
}
