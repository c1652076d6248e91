//! The memory that this process may still use. Limits are known on Linux only.

use std::fmt;
use std::fs::read_to_string;
use std::path::Path;

/// What is left free for allocations that nothing announces.
const MIN_RESERVE_BYTES: u64 = 24 << 20;
/// The reserve relative to the growth of the address space, which includes the unused capacity of growing vectors.
const ADDRESS_SPACE_RESERVE_RATIO: f64 = 0.5;
/// The reserve relative to the growth of resident memory.
const RESIDENT_RESERVE_RATIO: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum LimitKind {
    AddressSpace,
    DataSegment,
    ControlGroup,
    Machine,
}

impl LimitKind {
    /// The field of `/proc/self/status` that counts against the limit.
    fn get_usage_field(self) -> &'static str {
        match self {
            Self::AddressSpace => "VmSize:",
            Self::DataSegment => "VmData:",
            Self::ControlGroup | Self::Machine => "VmRSS:",
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Limit {
    kind: LimitKind,
    /// The most that this process may use, beside what other processes used when the limit was read.
    max_bytes: u64,
    /// What this process used when the limit was read.
    initial_bytes: u64,
}

impl Limit {
    fn check_usage(self, used_bytes: u64, additional_bytes: u64) -> Result<(), MemoryShortage> {
        let reserve_ratio = match self.kind {
            LimitKind::AddressSpace | LimitKind::DataSegment => ADDRESS_SPACE_RESERVE_RATIO,
            LimitKind::ControlGroup | LimitKind::Machine => RESIDENT_RESERVE_RATIO,
        };
        let reserve = (reserve_ratio * used_bytes.saturating_sub(self.initial_bytes) as f64) as u64;
        let required_bytes = used_bytes.saturating_add(additional_bytes.max(reserve)).saturating_add(MIN_RESERVE_BYTES);
        if required_bytes <= self.max_bytes { Ok(()) } else { Err(MemoryShortage { required_bytes, limit: self }) }
    }
}

/// A need that exceeds a limit. It displays as the predicate of a sentence: `needs at least 3.1 GB of memory, but …`.
#[derive(Clone, Copy, Debug)]
pub struct MemoryShortage {
    required_bytes: u64,
    limit: Limit,
}

impl fmt::Display for MemoryShortage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [required, available] = [self.required_bytes, self.limit.max_bytes].map(format_size);
        write!(formatter, "needs at least {required} of memory, but ")?;
        match self.limit.kind {
            LimitKind::AddressSpace => write!(formatter, "the address space is limited to {available} (ulimit -v)"),
            LimitKind::DataSegment => write!(formatter, "the data segment is limited to {available} (ulimit -d)"),
            LimitKind::ControlGroup => {
                write!(formatter, "the limit of this job or container leaves {available} (cgroup)")
            }
            LimitKind::Machine => write!(formatter, "this machine has {available} available"),
        }
    }
}

/// Compares the process's use of memory with its limits, which it reads at the first check.
#[derive(Default)]
pub struct MemoryBudget {
    limits: Option<Vec<Limit>>,
}

impl MemoryBudget {
    /// Checks that `additional_bytes` more fit, and a reserve that grows with the use since the first check.
    pub fn check(&mut self, additional_bytes: usize) -> Result<(), MemoryShortage> {
        let Ok(status) = read_to_string("/proc/self/status") else { return Ok(()) };
        self.limits.get_or_insert_with(|| read_limits(&status)).iter().try_for_each(|limit| {
            limit.check_usage(parse_size(&status, limit.kind.get_usage_field()).unwrap_or(0), additional_bytes as u64)
        })
    }
}

fn read_limits(status: &str) -> Vec<Limit> {
    let [resource_limits, machine, memberships] = ["/proc/self/limits", "/proc/meminfo", "/proc/self/cgroup"]
        .map(|path| read_to_string(path).unwrap_or_default());
    let resident_bytes = parse_size(status, "VmRSS:").unwrap_or(0);
    let free_swap = parse_size(&machine, "SwapFree:").unwrap_or(0);
    let add_resident_and_swap = |free_bytes: u64| free_bytes.saturating_add(resident_bytes + free_swap);
    let group_free_bytes = find_free_group_memory(Path::new("/sys/fs/cgroup"), &memberships);
    let candidates = [
        (LimitKind::AddressSpace, parse_size(&resource_limits, "Max address space")),
        (LimitKind::DataSegment, parse_size(&resource_limits, "Max data size")),
        (LimitKind::ControlGroup, group_free_bytes.map(|free_bytes| free_bytes.saturating_add(resident_bytes))),
        (LimitKind::Machine, parse_size(&machine, "MemAvailable:").map(add_resident_and_swap)),
    ];
    let to_limit = |(kind, max_bytes): (LimitKind, Option<u64>)| {
        Some(Limit { kind, max_bytes: max_bytes?, initial_bytes: parse_size(status, kind.get_usage_field())? })
    };
    let mut limits: Vec<Limit> = candidates.into_iter().filter_map(to_limit).collect();
    // An error names the tightest limit.
    limits.sort_by_key(|limit| limit.max_bytes);
    limits
}

/// The least free memory in the control groups of `memberships` and their ancestors. The page cache counts as free.
fn find_free_group_memory(mount: &Path, memberships: &str) -> Option<u64> {
    let find_in_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, limit_file, usage_field) = match controllers {
            "" => (mount.to_owned(), "memory.max", "anon "),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes", "total_rss "),
            _ => return None,
        };
        let read_free_bytes = |group: &Path| {
            let read_file = |name: &str| read_to_string(root.join(group).join(name)).ok();
            let limit = parse_size(&read_file(limit_file)?, "")?;
            let usage = read_file("memory.stat").and_then(|statistics| parse_size(&statistics, usage_field));
            Some(limit.saturating_sub(usage.unwrap_or(0)))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read_free_bytes).min()
    };
    memberships.lines().filter_map(find_in_hierarchy).min()
}

/// The bytes on the first line that starts with `label`. `unlimited` and `max` give `None`.
fn parse_size(text: &str, label: &str) -> Option<u64> {
    let mut words = text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    Some(if words.next() == Some("kB") { number << 10 } else { number })
}

fn format_size(byte_count: u64) -> String {
    let megabytes = byte_count as f64 / 1e6;
    if megabytes < 1e4 { format!("{megabytes:.0} MB") } else { format!("{:.1} GB", megabytes / 1e3) }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn parses_soft_limits_and_units() {
        let limits = "Max data size   unlimited   unlimited   bytes\nMax address space   2048   4096   bytes\n";
        assert_eq!(["Max data size", "Max address space"].map(|label| parse_size(limits, label)), [None, Some(2048)]);
        assert_eq!(parse_size("VmPeak:\t 9 kB\nVmSize:\t 3 kB\n", "VmSize:"), Some(3072));
    }

    #[test]
    fn reserves_memory_in_proportion_to_growth() {
        const MB: u64 = 1_000_000;
        let limit = Limit { kind: LimitKind::AddressSpace, max_bytes: 1000 * MB, initial_bytes: 100 * MB };
        assert!(limit.check_usage(600 * MB, 0).is_ok() && limit.check_usage(800 * MB, 0).is_err());
        assert!(Limit { kind: LimitKind::Machine, ..limit }.check_usage(800 * MB, 0).is_ok());
        assert_eq!(
            limit.check_usage(100 * MB, 12_000 * MB).unwrap_err().to_string(),
            "needs at least 12.1 GB of memory, but the address space is limited to 1000 MB (ulimit -v)"
        );
    }

    #[test]
    fn finds_tightest_control_group_of_either_version() {
        let mount = tempfile::tempdir().unwrap();
        for (path, content) in [
            ("job/memory.max", "1000\n"),
            ("job/memory.stat", "anon 300\nfile 600\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss 100\n"),
        ] {
            fs::create_dir_all(mount.path().join(path).parent().unwrap()).unwrap();
            fs::write(mount.path().join(path), content).unwrap();
        }
        let find_free_bytes = |memberships| find_free_group_memory(mount.path(), memberships);
        assert_eq!(find_free_bytes("0::/job/step\n"), Some(700));
        // A container sees its own group at the root, and the host's name for it.
        assert_eq!(find_free_bytes("5:cpu:/job\n4:memory:/docker/abc\n0::/\n"), Some(400));
        assert_eq!(find_free_bytes("0::/other\n"), None);
    }
}
