//! Puts a library on disk, has programs preload it, and shares memory with it.
//!
//! The file stays after dwell has ended, because a daemon's children still name it in `LD_PRELOAD`. It is
//! only ever placed where no other user can swap it.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use dwell_runtime::link::{Link, NARROW_PROGRAM, TEXT_BYTES};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::Uid;

use super::launch::Environment;

/// The variable that names the libraries.
pub const VARIABLE: &str = "LD_PRELOAD";
const NAME_PREFIX: &str = "dwell-runtime-";
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Whether a path names one of dwell's libraries.
pub fn is_library(path: &str) -> bool {
    dwell_profile::last_component(path).starts_with(NAME_PREFIX)
}

/// The variables that load `library` into a program.
pub fn environment(library: &Path) -> Environment {
    let before_own = |name: &str, ours: OsString| {
        let own = std::env::var_os(name).filter(|own| !own.is_empty());
        (name.into(), [ours].into_iter().chain(own).collect::<Vec<_>>().join(":".as_ref()))
    };
    // AddressSanitizer would otherwise refuse to start behind a preloaded library.
    vec![before_own(VARIABLE, library.into()), before_own("ASAN_OPTIONS", "verify_asan_link_order=0".into())]
}

/// Whether a program is one that the libraries do not fit.
pub fn is_narrow(program: &Path) -> bool {
    let mut start = [0; NARROW_PROGRAM.len()];
    fs::File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == NARROW_PROGRAM
}

/// Fills in the start of the shared memory `id`, and returns the variables that lead a program to it.
pub fn link(link: &mut Link, id: i32, library: &Path, variable: &CStr) -> io::Result<Environment> {
    (link.token, link.owner) = (fastrand::u64(..), Uid::effective().as_raw().into());
    link.pid_namespace = fs::metadata("/proc/self/ns/pid")?.ino();
    let address = format!("{id}:{}", link.token);
    let entry = [variable.to_bytes(), b"=", address.as_bytes()].concat();
    link.entry[..entry.len()].copy_from_slice(&entry);
    let mut environment = environment(library);
    environment.push((OsStr::from_bytes(variable.to_bytes()).into(), address.into()));
    Ok(environment)
}

/// The id and address of fresh System V memory, which needs no descriptor, so it survives a program that closes them all.
pub fn shared_memory(bytes: usize) -> io::Result<(i32, *mut u8)> {
    // SAFETY: the calls take plain numbers. Linux lets others attach to a removed segment for as long as
    // anyone has it, and then frees it, so nothing is left behind however dwell ends.
    unsafe {
        let id =
            nix::errno::Errno::result(libc::shmget(libc::IPC_PRIVATE, bytes, 0o600 | libc::SHM_NORESERVE))?;
        let base = nix::errno::Errno::result(libc::shmat(id, std::ptr::null(), 0));
        libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
        Ok((id, base?.cast()))
    }
}

/// The path of a library with these contents, in the first folder that is fit for it.
pub fn install(library: &[u8]) -> io::Result<PathBuf> {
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
        .map(|folder| install_in(&folder, user, library));
    attempts.find(Result::is_ok).unwrap_or_else(|| {
        Err(io::Error::other("set XDG_CACHE_HOME to a private folder that allows execution"))
    })
}

fn install_in(folder: &Path, user: Uid, library: &[u8]) -> io::Result<PathBuf> {
    // Under `sudo`, HOME can be another user's, where root must not even create a folder.
    check_private(
        &folder.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default(),
        user,
    )?;
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    let folder = folder.canonicalize()?;
    check_private(&folder, user)?;
    let path = folder.join(format!("{NAME_PREFIX}{:08x}.so", crc32fast::hash(library)));
    let text = path.as_os_str().as_bytes();
    let preloadable = text.len() < TEXT_BYTES && !text.iter().any(|byte| b": $".contains(byte));
    if !preloadable
        || folder.metadata()?.mode() & WRITABLE_BY_OTHERS != 0
        || statvfs(&folder)?.flags().contains(FsFlags::ST_NOEXEC)
    {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    if check_private(&path, user).is_err() || fs::read(&path)? != library {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(library)?;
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
    use dwell_runtime::LIBRARY;

    use super::*;

    #[test]
    fn a_folder_that_others_can_write_is_refused_and_a_changed_library_is_replaced() {
        let home = tempfile::tempdir().unwrap();
        let (folder, user) = (home.path().join("cache"), Uid::effective());
        fs::set_permissions(home.path(), Permissions::from_mode(0o777)).unwrap();
        assert!(install_in(&folder, user, LIBRARY).is_err() && !folder.exists());

        fs::set_permissions(home.path(), Permissions::from_mode(0o755)).unwrap();
        fs::write(install_in(&folder, user, LIBRARY).unwrap(), "something else").unwrap();
        assert_eq!(fs::read(install_in(&folder, user, LIBRARY).unwrap()).unwrap(), LIBRARY);
    }
}
