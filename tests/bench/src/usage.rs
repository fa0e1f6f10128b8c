//! What a process has used, according to Linux's `/proc`.

use std::fs;

use crate::field;

/// User and system time.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    pub total_s: f64,
    /// The part of the total that a JVM's compiler threads took.
    pub jit_s: f64,
    /// The part that its garbage collector took.
    pub gc_s: f64,
}

pub fn cpu(process: u32) -> Cpu {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).expect("the process's stat");
    let threads = fs::read_dir(format!("/proc/{process}/task")).expect("the process's threads");
    let threads: Vec<String> = threads
        .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("stat")).ok())
        .collect();
    let of_threads = |names: &[&str]| {
        let named = threads.iter().filter(|stat| names.iter().any(|name| stat.contains(name)));
        seconds(named.map(|stat| ticks(stat)).sum())
    };
    Cpu {
        total_s: seconds(ticks(&stat)),
        jit_s: of_threads(&["(C1 Compiler", "(C2 Compiler"]),
        gc_s: of_threads(&["(GC Thread", "(G1 ", "(VM Thread"]),
    }
}

fn seconds(ticks: u64) -> f64 {
    // SAFETY: `sysconf` only reads a constant.
    ticks as f64 / unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as f64
}

/// `utime` and `stime` are fields 14 and 15. Field 2, the name, may hold spaces and brackets.
fn ticks(stat: &str) -> u64 {
    let (_, from_field_3) = stat.rsplit_once(") ").expect("a name in brackets");
    from_field_3.split(' ').skip(11).take(2).map(|n| n.parse::<u64>().expect("ticks")).sum()
}

/// In millions of bytes.
pub fn peak_rss_mb(process: u32) -> f64 {
    let kib = field(&format!("/proc/{process}/status"), "VmHWM").expect("a peak resident size");
    kib.trim_end_matches(" kB").parse::<f64>().expect("a size in kB") * 1024.0 / 1e6
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds_user_and_system_ticks() {
        assert_eq!(super::ticks("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 300 21 5000 6000 20"), 321);
    }
}
