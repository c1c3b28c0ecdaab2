//! How slow preparation, such as a download or an installation, tells the user what it is doing.

/// A place to show progress.
pub trait Progress: Sync {
    /// Announces a step that begins, or an event that the user must see.
    fn say(&self, message: &str);

    /// Reports that a transfer has reached `done` of `total` bytes.
    fn bytes(&self, done: u64, total: u64);

    /// Reports the latest line that a long step, such as a build, has printed.
    fn latest_line(&self, line: &str);
}
