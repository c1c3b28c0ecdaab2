//! Finding a process's children in /proc.

use std::path::Path;
use std::sync::LazyLock;

use procfs::process::{Process, all_processes};

/// The per-thread `children` files need `CONFIG_PROC_CHILDREN`.
static LISTED: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());

pub fn children(parent: i32) -> Vec<i32> {
    if *LISTED {
        let tasks = Process::new(parent).and_then(|process| process.tasks()).into_iter().flatten().flatten();
        tasks.flat_map(|task| task.children().unwrap_or_default()).map(|pid| pid as i32).collect()
    } else {
        let stats = all_processes().into_iter().flatten().flatten().filter_map(|process| process.stat().ok());
        stats.filter(|stat| stat.ppid == parent).map(|stat| stat.pid).collect()
    }
}

pub fn descendants(root: i32) -> Vec<i32> {
    let mut found = children(root);
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found
}
