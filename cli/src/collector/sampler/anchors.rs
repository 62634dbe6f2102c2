//! Finds the rules' functions in the running kernel, and keeps only where they begin and end.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops;

use rustc_hash::FxHashMap;

use super::rules::{RULES, Reach};
use crate::snapshot::Activity;

const KALLSYMS: &str = "/proc/kallsyms";
/// Code outside the kernel's image has gaps, which a module loaded later may fill.
const LONGEST_FUNCTION: u64 = 1 << 15;

pub type Anchor = (Activity, Reach);

/// What lies between the functions that are known.
pub const UNKNOWN_CODE: Anchor = (Activity::Bpf, Reach::Stranded);

/// The code from `start` up to the next range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub start: u64,
    pub anchor: Option<Anchor>,
}

impl Range {
    /// As the `anchors` table of the probes holds it.
    pub fn packed(&self) -> u64 {
        let anchor = self.anchor.map(|(activity, reach)| (reach as u64) << 8 | activity as u64);
        self.start << 16 | anchor.unwrap_or(0)
    }
}

/// Starts to read, which takes the kernel about as long as verifying the probes. The result waits
/// for the ranges in order of address, or for why there are none and the fix.
pub fn read_meanwhile() -> impl FnOnce() -> Result<Vec<Range>, String> {
    let reader = std::thread::Builder::new().spawn(read);
    || match reader {
        Ok(reader) => reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => read(),
    }
}

fn read() -> Result<Vec<Range>, String> {
    let listing = File::open(KALLSYMS).map(|file| BufReader::with_capacity(1 << 16, file));
    match listing.and_then(ranges_in) {
        Ok(ranges) if !ranges.is_empty() => Ok(ranges),
        Ok(_) => Err(format!(
            "{KALLSYMS} hides the kernel's addresses; run as root or with CAP_SYSLOG, with \
             kernel.kptr_restrict below 2"
        )),
        Err(error) => Err(format!(
            "cannot read {KALLSYMS}: {error}; use a kernel built with CONFIG_KALLSYMS=y, and under \
             systemd leave out ProtectKernelTunables"
        )),
    }
}

/// The activities that the rules name, and that none of `ranges` marks.
pub fn unmarked(ranges: &[Range]) -> BTreeSet<Activity> {
    let is_marked =
        |activity| ranges.iter().flat_map(|range| range.anchor).any(|a| a.0 == activity);
    let named = RULES.iter().map(|rule| rule.0).filter(|&activity| activity != Activity::User);
    named.filter(|&activity| !is_marked(activity)).collect()
}

/// Marks uringtop's own programs, which may have been loaded after the ranges were read.
pub fn with_our_programs(ranges: &[Range], programs: &[ops::Range<u64>]) -> Vec<Range> {
    let anchor_at =
        |address| ranges[..ranges.partition_point(|range| range.start <= address)].last();
    let mut anchors = BTreeMap::from([(0, Some(UNKNOWN_CODE))]);
    anchors.extend(programs.iter().map(|code| {
        (code.end, anchor_at(code.end).map_or(Some(UNKNOWN_CODE), |range| range.anchor))
    }));
    let is_ours = |address| programs.iter().any(|code| code.contains(&address));
    let others = ranges.iter().filter(|range| !is_ours(range.start));
    anchors.extend(others.map(|range| (range.start, range.anchor)));
    let ours = Some((Activity::Tracing, Reach::OurProgram));
    anchors.extend(programs.iter().map(|code| (code.start, ours)));
    anchors.into_iter().map(|(start, anchor)| Range { start, anchor }).collect()
}

/// The image's own symbols come first and in order, so a run of them is merged as it passes.
fn ranges_in(mut listing: impl BufRead) -> io::Result<Vec<Range>> {
    let matcher = Matcher::new();
    let (mut image, mut loaded, mut line) = (Vec::new(), Vec::new(), String::new());
    let (mut last_anchored, mut last_of_image) = (0, None);
    while listing.read_line(&mut line)? > 0 {
        if let Some((start, name, is_loaded)) = function_in(&line) {
            let range = Range { start, anchor: matcher.find(name) };
            last_of_image = if is_loaded { last_of_image } else { Some(start) };
            if is_loaded {
                loaded.push(range);
            } else if range.anchor.is_some() || start != last_anchored {
                last_anchored = if range.anchor.is_some() { start } else { 0 };
                extend(&mut image, range);
            }
        }
        line.clear();
    }
    image.extend(last_of_image.map(unknown_after));
    // Of two names for one address, the anchor comes last and wins.
    loaded.sort_unstable_by_key(|range| (range.start, range.anchor.is_some()));
    let mut ranges = Vec::new();
    let mut all = [image, with_ends(&loaded)].concat();
    all.sort_by_key(|range| range.start);
    all.into_iter().for_each(|range| extend(&mut ranges, range));
    Ok(ranges)
}

fn with_ends(functions: &[Range]) -> Vec<Range> {
    let mut ranges = Vec::new();
    for (index, &function) in functions.iter().enumerate() {
        extend(&mut ranges, function);
        let gap = unknown_after(function.start);
        if functions.get(index + 1).is_none_or(|next| next.start > gap.start) {
            extend(&mut ranges, gap);
        }
    }
    ranges
}

fn unknown_after(function: u64) -> Range {
    Range { start: function.saturating_add(LONGEST_FUNCTION), anchor: Some(UNKNOWN_CODE) }
}

/// Appends a range, unless it only continues the last one.
fn extend(ranges: &mut Vec<Range>, range: Range) {
    if ranges.last().is_some_and(|last| last.start == range.start) {
        ranges.pop();
    }
    if ranges.last().and_then(|last| last.anchor) != range.anchor {
        ranges.push(range);
    }
}

/// A function's address and name, and whether it is a module's or was generated.
fn function_in(line: &str) -> Option<(u64, &str, bool)> {
    let (address, rest) = line.trim_end().split_once(' ')?;
    let (kind, rest) = rest.split_at_checked(2)?;
    let (name, owner) = rest.split_once('\t').unwrap_or((rest, ""));
    let is_padding = name.starts_with("__pfx_") || name.starts_with("__cfi_");
    if !matches!(kind, "t " | "T " | "w " | "W ") || is_padding {
        return None;
    }
    let address = u64::from_str_radix(address, 16).ok().filter(|&address| address != 0)?;
    Some((address, name, !owner.is_empty()))
}

/// A symbol's name as the rules write it.
fn plain_name(symbol: &str) -> &str {
    let name = symbol.split_once('.').map_or(symbol, |(name, _)| name);
    // Without its underscores it would pass for its caller. This is its name from 6.9 on.
    if name == "__do_softirq" {
        return "handle_softirqs";
    }
    match name.strip_prefix("__").and_then(|name| name.split_once('_')) {
        Some(("x64" | "ia32" | "arm64" | "do" | "se", call)) if call.starts_with("sys_") => call,
        Some(("pi", name)) => name.trim_start_matches('_'),
        _ => name.trim_start_matches('_'),
    }
}

/// Tries a quarter of a million names at each attach.
#[derive(Default)]
struct Matcher {
    names: FxHashMap<&'static str, Anchor>,
    /// Sorted, and none begins with another.
    prefixes: Vec<(&'static str, Anchor)>,
    suffixes: Vec<(&'static str, Anchor)>,
}

impl Matcher {
    fn new() -> Self {
        let mut matcher = Self::default();
        for &(activity, reach, patterns) in RULES {
            for pattern in patterns.split_whitespace() {
                let anchor = (activity, reach);
                if let Some(prefix) = pattern.strip_suffix('*') {
                    matcher.prefixes.push((prefix, anchor));
                } else if let Some(suffix) = pattern.strip_prefix('*') {
                    matcher.suffixes.push((suffix, anchor));
                } else {
                    matcher.names.insert(pattern, anchor);
                }
            }
        }
        matcher.prefixes.sort_unstable_by_key(|&(prefix, _)| prefix);
        matcher
    }

    fn find(&self, symbol: &str) -> Option<Anchor> {
        let name = plain_name(symbol);
        self.names.get(name).copied().or_else(|| {
            let not_after = &self.prefixes[..self.prefixes.partition_point(|&(p, _)| p <= name)];
            let by_prefix = not_after.last().filter(|(prefix, _)| name.starts_with(prefix));
            let by_suffix = || self.suffixes.iter().find(|(suffix, _)| name.ends_with(suffix));
            by_prefix.or_else(by_suffix).map(|&(_, anchor)| anchor)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn activities(listing: &str) -> Vec<(u64, Option<Activity>)> {
        let ranges = ranges_in(listing.as_bytes()).unwrap();
        ranges.iter().map(|range| (range.start, range.anchor.map(|anchor| anchor.0))).collect()
    }

    #[test]
    fn every_pattern_leads_to_its_own_rule() {
        let matcher = Matcher::new();
        for &(activity, reach, patterns) in RULES {
            for pattern in patterns.split_whitespace() {
                let found = matcher.find(&pattern.replace('*', "zz"));
                assert_eq!(found, Some((activity, reach)), "{pattern}");
            }
        }
        assert!(matcher.prefixes.windows(2).all(|pair| !pair[1].0.starts_with(pair[0].0)));
    }

    #[test]
    fn compilers_and_architectures_do_not_change_a_name() {
        for symbol in ["__x64_sys_futex", "__arm64_sys_futex", "__do_sys_futex.cold", "__sys_futex"]
        {
            assert_eq!(plain_name(symbol), "sys_futex");
        }
        assert_eq!(plain_name("__pi___arch_copy_to_user"), "arch_copy_to_user");
        assert_eq!(plain_name("x64_sys_call"), "x64_sys_call");
    }

    #[test]
    fn neighbours_merge_and_an_alias_does_not_end_an_anchor() {
        let listing = "10 T first\n20 T tcp_sendmsg\n28 t __pfx_udp_sendmsg\n30 T udp_sendmsg\n\
                       30 t alias\n38 d data\n40 t alias\n40 t do_futex.isra.0\n50 T last\n";
        let expected = [
            (0x20, Some(Activity::NetSend)),
            (0x40, Some(Activity::Lock)),
            (0x50, None),
            (0x50 + LONGEST_FUNCTION, Some(UNKNOWN_CODE.0)),
        ];
        assert_eq!(activities(listing), expected);
    }

    #[test]
    fn modules_come_unsorted_and_end_before_a_gap() {
        let listing = "900000 T do_futex\n900010 T last\n120 t other\t[nvme]\n\
                       100 t nvme_pci_complete_rq\t[nvme]\n200 t bpf_prog_12ab\t[bpf]\n";
        let expected = [
            (0x100, Some(Activity::Block)),
            (0x120, None),
            (0x200, Some(Activity::Bpf)),
            (0x200 + LONGEST_FUNCTION, Some(Activity::Bpf)),
            (0x900000, Some(Activity::Lock)),
            (0x900010, None),
            (0x900010 + LONGEST_FUNCTION, Some(UNKNOWN_CODE.0)),
        ];
        assert_eq!(activities(listing), expected);
    }

    #[test]
    fn only_our_own_programs_are_tracing() {
        let listing = "100 t bpf_prog_12ab_on_syscall\t[bpf]\n900000 T do_futex\n";
        let ranges = with_our_programs(
            &ranges_in(listing.as_bytes()).unwrap(),
            &[0x200..0x280, 0x280..0x300],
        );
        let theirs = Some((Activity::Bpf, Reach::Everything));
        let ours = Some((Activity::Tracing, Reach::OurProgram));
        let found = Vec::from_iter(ranges.iter().map(|range| (range.start, range.anchor)));
        let expected = [
            (0, Some(UNKNOWN_CODE)),
            (0x100, theirs),
            (0x200, ours),
            (0x280, ours),
            (0x300, theirs),
        ];
        assert_eq!(found[..5], expected);
    }

    #[test]
    fn hidden_addresses_give_nothing_and_a_missing_activity_is_named() {
        assert_eq!(activities("0000000000000000 T tcp_sendmsg\n"), []);
        let ranges = ranges_in("10 T tcp_sendmsg\n".as_bytes()).unwrap();
        let unmarked = unmarked(&ranges);
        assert!(unmarked.contains(&Activity::Spin) && !unmarked.contains(&Activity::NetSend));
    }
}
