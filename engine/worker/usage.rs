//! Measures a worker's memory, threads and handles, so that soaks and self-checks can find leaks.

use std::collections::BTreeMap;
use std::fs;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// Bytes allocated and not freed, which show a small leak long before resident memory does.
    HeapBytes,
    ResidentBytes,
    /// Private mappings, touched or not.
    MappedBytes,
    DeviceBytes,
    Threads,
    Handles,
}

/// The amount of each resource that this system can measure.
pub type Usage = BTreeMap<Resource, u64>;

impl Resource {
    pub fn is_memory(self) -> bool {
        !matches!(self, Resource::Threads | Resource::Handles)
    }

    pub fn name(self) -> &'static str {
        match self {
            Resource::HeapBytes => "heap",
            Resource::ResidentBytes => "resident memory",
            Resource::MappedBytes => "mapped memory",
            Resource::DeviceBytes => "device memory",
            Resource::Threads => "threads",
            Resource::Handles => "handles",
        }
    }

    pub fn show(self, amount: u64) -> String {
        if self.is_memory() { indicatif::HumanBytes(amount).to_string() } else { amount.to_string() }
    }
}

/// Measures a process from outside, through Linux's `/proc`.
pub fn of_process(id: u32) -> Usage {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    let field =
        |name: &str| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    let bytes = |name: &str| field(name).map(|kibibytes: u64| kibibytes << 10);
    let measured = [
        (Resource::ResidentBytes, bytes("RssAnon:")),
        (Resource::MappedBytes, bytes("VmData:")),
        (Resource::Threads, field("Threads:")),
        (Resource::Handles, fs::read_dir(format!("/proc/{id}/fd")).ok().map(|entries| entries.count() as u64)),
    ];
    measured.into_iter().filter_map(|(resource, amount)| Some((resource, amount?))).collect()
}

/// Measures the resources that are visible only inside the worker.
pub fn of_self(device_bytes: Option<u64>) -> Usage {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let heap = {
        // SAFETY: `mallinfo` only reads the allocator's counters. `mallinfo2` would need glibc 2.33.
        let counters = unsafe { libc::mallinfo() };
        Some(u64::from(counters.uordblks as u32) + u64::from(counters.hblkhd as u32))
    };
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    let heap = None;
    let measured = [(Resource::HeapBytes, heap), (Resource::DeviceBytes, device_bytes)];
    measured.into_iter().filter_map(|(resource, amount)| Some((resource, amount?))).collect()
}
