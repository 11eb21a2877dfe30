//! Tells whether files may have changed since the server loaded them.
//!
//! It goes by each inode's change time, which a file cannot keep when it is moved or restored. It
//! also follows the symbolic links and folders on the way to a file, because replacing one of those
//! changes the file too.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Whether the file at any of these paths may differ from what was there at `time`. `settled` is a
/// folder that is known not to have moved.
pub fn changed_since(paths: &[PathBuf], time: SystemTime, settled: &Path) -> bool {
    paths.iter().any(|path| has_changed(path, time, settled, 0))
}

/// When one of these files, or the link that names it, last changed. It is `None` if a file is missing.
pub fn changed_at(paths: &[PathBuf]) -> Option<SystemTime> {
    paths.iter().try_fold(SystemTime::UNIX_EPOCH, |latest, path| {
        let [file, link] = [fs::metadata(path).ok()?, fs::symlink_metadata(path).ok()?];
        Some(latest.max(change_time(&file)).max(change_time(&link)))
    })
}

fn change_time(metadata: &fs::Metadata) -> SystemTime {
    // Some file systems keep whole seconds only.
    let nanoseconds = if metadata.ctime_nsec() == 0 { 999_999_999 } else { metadata.ctime_nsec() };
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().unsigned_abs(), nanoseconds as u32)
}

fn has_changed(path: &Path, time: SystemTime, settled: &Path, links: u32) -> bool {
    let is_newer = |path: &Path| Some(change_time(&fs::symlink_metadata(path).ok()?) >= time);
    // A file that has been deleted shows only in the time of its folder.
    let mut steps = path.ancestors().skip_while(|step| is_newer(step).is_none()).peekable();
    if steps.peek().is_none_or(|nearest| is_newer(nearest) == Some(true)) {
        return true;
    }
    steps.take_while(|step| !settled.starts_with(step)).any(|step| {
        let folder = step.parent().unwrap_or(step);
        let has_moved = is_newer(step) == Some(true);
        match fs::read_link(step) {
            Ok(target) => {
                let rest = path.strip_prefix(step).unwrap_or(path);
                let target: PathBuf = folder.join(target).join(rest).components().collect();
                has_moved || links > 40 || has_changed(&target, time, settled, links + 1)
            }
            // A folder's time also changes when a file is added to it. Only a move changes its
            // parent's time too.
            Err(_) => has_moved && is_newer(folder) == Some(true),
        }
    })
}
