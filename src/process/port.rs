//! Loopback ports: finding a free one, and proving who listens on it.

use std::collections::HashSet;
use std::net::{Ipv4Addr, TcpListener};

use procfs::net::{self, TcpState};
use procfs::process::{FDTarget, Process};

pub fn free() -> std::io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// Whether every socket that listens on the port belongs to one of `processes`. `None` if none listens.
pub fn is_held_by(port: u16, processes: &[i32]) -> Option<bool> {
    let sockets = net::tcp().into_iter().chain(net::tcp6()).flatten();
    let listeners: HashSet<u64> = sockets
        .filter(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port)
        .map(|socket| socket.inode)
        .collect();
    let descriptors = processes.iter().filter_map(|pid| Process::new(*pid).ok()?.fd().ok()).flatten().flatten();
    let ours: HashSet<u64> =
        descriptors.filter_map(|fd| if let FDTarget::Socket(inode) = fd.target { Some(inode) } else { None }).collect();
    (!listeners.is_empty()).then(|| listeners.is_subset(&ours))
}
