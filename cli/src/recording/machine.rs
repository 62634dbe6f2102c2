//! The facts about a machine that change what a benchmark measures.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::snapshot::Text;

/// Whatever the machine does not reveal is null, or absent from its map.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub name: Option<Text>,
    pub kernel: Option<Text>,
    pub arch: Text,
    pub cpu: Option<Text>,
    pub cpus: u32,
    pub governor: Option<Text>,
    pub clocksource: Option<Text>,
    pub memory_bytes: Option<u64>,
    pub mitigations: BTreeMap<Text, Text>,
    pub settings: BTreeMap<Text, Text>,
    /// The queue settings of each disk that has a size.
    pub disks: BTreeMap<Text, BTreeMap<Text, Text>>,
}

const SETTINGS: [(&str, &str); 8] = [
    ("kernel.io_uring_disabled", "proc/sys/kernel/io_uring_disabled"),
    ("net.core.busy_poll", "proc/sys/net/core/busy_poll"),
    ("nvme.poll_queues", "sys/module/nvme/parameters/poll_queues"),
    ("virtio_blk.poll_queues", "sys/module/virtio_blk/parameters/poll_queues"),
    ("cpu.smt", "sys/devices/system/cpu/smt/control"),
    ("cpu.isolated", "sys/devices/system/cpu/isolated"),
    ("cpu.idle_driver", "sys/devices/system/cpu/cpuidle/current_driver"),
    ("transparent_hugepage", "sys/kernel/mm/transparent_hugepage/enabled"),
];

const QUEUE_SETTINGS: [&str; 6] =
    ["io_poll", "io_poll_delay", "scheduler", "nr_requests", "rotational", "write_cache"];

impl Machine {
    pub fn describe() -> Self {
        Self::below(Path::new("/"))
    }

    fn below(root: &Path) -> Self {
        let at = |path: &str| setting(&root.join(path));
        let cpuinfo = fs::read_to_string(root.join("proc/cpuinfo")).unwrap_or_default();
        let meminfo = fs::read_to_string(root.join("proc/meminfo")).unwrap_or_default();
        let kibibytes = |text: &str| text.strip_suffix(" kB")?.parse::<u64>().ok();
        Self {
            name: at("proc/sys/kernel/hostname"),
            kernel: at("proc/sys/kernel/osrelease"),
            arch: std::env::consts::ARCH.into(),
            cpu: cpu_model(&cpuinfo),
            cpus: cpuinfo.lines().filter(|line| line.starts_with("processor")).count() as u32,
            governor: at("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
            clocksource: at("sys/devices/system/clocksource/clocksource0/current_clocksource"),
            memory_bytes: field(&meminfo, "MemTotal").and_then(kibibytes).map(|kib| kib * 1024),
            mitigations: entries(&root.join("sys/devices/system/cpu/vulnerabilities"))
                .filter_map(|(name, path)| Some((name, setting(&path)?)))
                .collect(),
            settings: SETTINGS
                .iter()
                .filter_map(|&(name, path)| Some((name.into(), at(path)?)))
                .collect(),
            disks: entries(&root.join("sys/block"))
                .filter(|(_, disk)| setting(&disk.join("size")).is_some_and(|size| size != "0"))
                .map(|(name, disk)| (name, queue_settings(&disk.join("queue"))))
                .collect(),
        }
    }
}

fn queue_settings(queue: &Path) -> BTreeMap<Text, Text> {
    let read = |&name: &&str| Some((name.into(), setting(&queue.join(name))?));
    QUEUE_SETTINGS.iter().filter_map(read).collect()
}

/// arm64 gives no model name, only the numbers that stand for one.
fn cpu_model(cpuinfo: &str) -> Option<Text> {
    if let Some(name) = field(cpuinfo, "model name") {
        return Some(name.into());
    }
    let (implementer, part) = (field(cpuinfo, "CPU implementer")?, field(cpuinfo, "CPU part")?);
    Some(format!("implementer {implementer} part {part}").into())
}

/// The first value of a `name: value` file.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// A one-line file's content; of a list of choices, such as `none [kyber]`, the chosen one.
fn setting(path: &Path) -> Option<Text> {
    let text = fs::read_to_string(path).ok()?;
    let chosen = text.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    Some(chosen.map_or(text.trim(), |(choice, _)| choice).into())
}

fn entries(directory: &Path) -> impl Iterator<Item = (Text, PathBuf)> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| (Text::from_bytes(entry.file_name().as_encoded_bytes()), entry.path()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arm_server_with_a_polled_disk_is_described() {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in [
            ("proc/cpuinfo", "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n"),
            ("proc/meminfo", "MemTotal:       2048 kB\n"),
            ("sys/block/nvme0n1/size", "1000\n"),
            ("sys/block/nvme0n1/queue/io_poll", "1\n"),
            ("sys/block/nvme0n1/queue/scheduler", "[none] kyber\n"),
            ("sys/block/loop0/size", "0\n"),
            ("sys/devices/system/cpu/vulnerabilities/meltdown", "Not affected\n"),
            ("sys/module/nvme/parameters/poll_queues", "4\n"),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let machine = serde_json::to_value(Machine::below(root.path())).unwrap();
        let expected = serde_json::json!({
            "name": null, "kernel": null, "arch": std::env::consts::ARCH,
            "cpu": "implementer 0x41 part 0xd0c", "cpus": 1,
            "governor": null, "clocksource": null, "memory_bytes": 2_097_152,
            "mitigations": {"meltdown": "Not affected"},
            "settings": {"nvme.poll_queues": "4"},
            "disks": {"nvme0n1": {"io_poll": "1", "scheduler": "none"}},
        });
        assert_eq!(machine, expected);
    }
}
