//! Puts the preloaded library on disk.
//!
//! It stays there after dwell has ended, because a daemon's children still name it in `LD_PRELOAD`. It is
//! only ever placed where no other user can swap it.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use dwell_runtime::{LIBRARY, wire};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::Uid;

const NAME_PREFIX: &str = "dwell-runtime-";
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Whether a path names the library.
pub fn is_library(path: &str) -> bool {
    dwell_profile::last_component(path).starts_with(NAME_PREFIX)
}

/// The path of the library, in the first folder that is fit for it.
pub fn library() -> io::Result<PathBuf> {
    let user = Uid::effective();
    let under = |variable, rest| std::env::var_os(variable).map(|base| Path::new(&base).join(rest));
    let folders = [
        // Children that give up root can still read this one.
        user.is_root().then(|| "/var/cache/dwell".into()),
        under("XDG_CACHE_HOME", "dwell"),
        under("HOME", ".cache/dwell"),
        under("XDG_RUNTIME_DIR", "dwell"),
        Some(std::env::temp_dir().join(format!("dwell-{user}"))),
        Some(format!("/dev/shm/dwell-{user}").into()),
    ];
    let mut attempts = folders
        .into_iter()
        .flatten()
        .filter(|folder| folder.is_absolute())
        .map(|folder| install(&folder, user));
    attempts.find(Result::is_ok).unwrap_or_else(|| {
        Err(io::Error::other("set XDG_CACHE_HOME to a private folder that allows execution"))
    })
}

fn install(folder: &Path, user: Uid) -> io::Result<PathBuf> {
    // Under `sudo`, HOME can be another user's, where root must not even create a folder.
    check_private(
        &folder.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default(),
        user,
    )?;
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    let folder = folder.canonicalize()?;
    check_private(&folder, user)?;
    let path = folder.join(format!("{NAME_PREFIX}{:08x}.so", crc32fast::hash(LIBRARY)));
    let text = path.as_os_str().as_bytes();
    let preloadable = text.len() < wire::TEXT_BYTES && !text.iter().any(|byte| b": $".contains(byte));
    if !preloadable
        || folder.metadata()?.mode() & WRITABLE_BY_OTHERS != 0
        || statvfs(&folder)?.flags().contains(FsFlags::ST_NOEXEC)
    {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    if check_private(&path, user).is_err() || fs::read(&path)? != LIBRARY {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(LIBRARY)?;
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.persist(&path)?;
    }
    Ok(path)
}

/// Only the user and root may be able to replace any part of the path.
fn check_private(path: &Path, user: Uid) -> io::Result<()> {
    for part in path.ancestors() {
        let metadata = part.symlink_metadata()?;
        let guarded = metadata.mode() & WRITABLE_BY_OTHERS == 0
            || (metadata.is_dir() && metadata.mode() & libc::S_ISVTX != 0);
        if !guarded || ![0, user.as_raw()].contains(&metadata.uid()) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_others_can_write_is_refused_and_a_changed_library_is_replaced() {
        let home = tempfile::tempdir().unwrap();
        let (folder, user) = (home.path().join("cache"), Uid::effective());
        fs::set_permissions(home.path(), Permissions::from_mode(0o777)).unwrap();
        assert!(install(&folder, user).is_err() && !folder.exists());

        fs::set_permissions(home.path(), Permissions::from_mode(0o755)).unwrap();
        fs::write(install(&folder, user).unwrap(), "something else").unwrap();
        assert_eq!(fs::read(install(&folder, user).unwrap()).unwrap(), LIBRARY);
    }
}
