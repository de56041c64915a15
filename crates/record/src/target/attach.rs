//! Checks that a running process can be profiled.

use std::os::unix::fs::MetadataExt;

use nix::unistd::{Uid, User};

use crate::Error;
use crate::procfs::{self, Task};

/// The process that `id` names, which may also be one of its threads.
pub fn check(id: u32) -> Result<u32, Error> {
    let refuse = |why: String| Err(Error::CannotAttach(id, why));
    let Some(pid) = Task::main(id).status("Tgid").and_then(|pid| pid.parse().ok()) else {
        return refuse("there is no such process".into());
    };
    let alive = |task: &Task| task.status("State").is_some_and(|state| !state.starts_with(['Z', 'X']));
    let Some(task) = procfs::threads(pid).into_iter().find(alive) else {
        return refuse("it has already exited".into());
    };
    if pid == std::process::id() {
        return refuse("that is dwell itself".into());
    }
    match std::fs::read(task.path("maps")) {
        Ok(maps) if maps.is_empty() => refuse("it is a kernel thread".into()),
        Ok(_) => Ok(pid),
        Err(_) => {
            let owner = Uid::from_raw(std::fs::metadata(task.path("")).map_or(0, |folder| folder.uid()));
            if owner == Uid::effective() {
                return refuse("it forbids inspection, as after a change of user; run with sudo".into());
            }
            let name =
                User::from_uid(owner).ok().flatten().map_or_else(|| owner.to_string(), |user| user.name);
            refuse(format!("it belongs to user {name}; run as that user or with sudo"))
        }
    }
}
