//! What a worker holds of the machine.

use std::collections::BTreeMap;
use std::fs;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// Allocated and not freed. It shows a small leak long before the pages do.
    HeapBytes,
    ResidentBytes,
    /// Private mappings, touched or not.
    MappedBytes,
    DeviceBytes,
    Threads,
    Handles,
}

/// It leaves out what cannot be measured here.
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

/// What Linux says of a process.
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

/// What only the worker itself can tell.
pub fn of_self(device_bytes: Option<u64>) -> Usage {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let heap = {
        // SAFETY: it only reads the allocator's counters. `mallinfo2` would need glibc 2.33.
        let counters = unsafe { libc::mallinfo() };
        Some(u64::from(counters.uordblks as u32) + u64::from(counters.hblkhd as u32))
    };
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    let heap = None;
    let measured = [(Resource::HeapBytes, heap), (Resource::DeviceBytes, device_bytes)];
    measured.into_iter().filter_map(|(resource, amount)| Some((resource, amount?))).collect()
}
