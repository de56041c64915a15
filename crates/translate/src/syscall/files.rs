//! Hides the translator from calls on descriptors and paths.

use std::ffi::{CStr, c_int, c_long};

use crate::guest;
use crate::process::Process;
use crate::signal::interruptible;
use crate::sys::{self, Answer, Errno};

/// Makes a call, unless it is about the board's descriptor or `/proc/self/exe`.
pub fn pass_on(process: &Process, number: c_long, mut arguments: [u64; 6]) -> Answer {
    let board = process.board.descriptor();
    let names_executable =
        |index: usize| guest::string(arguments[index]).is_ok_and(|path| is_own_executable(&path));
    let follows_links = |index: usize| arguments[index] as c_int & libc::AT_SYMLINK_NOFOLLOW == 0;
    let path = match number {
        // Closing the descriptor or a copy of it would drop the locks that keep dwell from freeing the slots.
        libc::SYS_close | libc::SYS_fcntl | libc::SYS_ioctl | libc::SYS_dup
            if arguments[0] as c_int == board =>
        {
            return Err(Errno::EBADF);
        }
        libc::SYS_dup2 | libc::SYS_dup3 if arguments[..2].iter().any(|&it| it as c_int == board) => {
            return Err(Errno::EBADF);
        }
        libc::SYS_close_range => return close_around(board.cast_unsigned(), arguments),
        libc::SYS_readlink if names_executable(0) => {
            return read_link(&process.executable, arguments[1], arguments[2]);
        }
        libc::SYS_readlinkat if names_executable(1) => {
            return read_link(&process.executable, arguments[2], arguments[3]);
        }
        libc::SYS_open | libc::SYS_stat => Some(0),
        libc::SYS_openat | libc::SYS_openat2 => Some(1),
        libc::SYS_newfstatat if follows_links(3) => Some(1),
        libc::SYS_statx if follows_links(2) => Some(1),
        _ => None,
    };
    if let Some(index) = path.filter(|&index| names_executable(index)) {
        arguments[index] = sys::address(process.executable.as_c_str());
    }
    interruptible(number, &arguments)
}

pub fn is_own_executable(path: &CStr) -> bool {
    let process = path.to_str().ok().and_then(|path| path.strip_prefix("/proc/")?.strip_suffix("/exe"));
    process.is_some_and(|it| it == "self" || it == "thread-self" || it.parse() == Ok(sys::process_id()))
}

fn read_link(target: &CStr, buffer: u64, bytes: u64) -> Answer {
    let room = usize::try_from(bytes as c_int).ok().filter(|&room| room > 0).ok_or(Errno::EINVAL)?;
    let text = &target.to_bytes()[..target.count_bytes().min(room)];
    guest::write_bytes(buffer, text).map(|()| text.len() as u64)
}

fn close_around(kept: u32, arguments @ [first, last, flags, ..]: [u64; 6]) -> Answer {
    if !(first as u32..=last as u32).contains(&kept) {
        return interruptible(libc::SYS_close_range, &arguments);
    }
    let sides =
        [(first as u32, kept - 1), (kept + 1, last as u32)].into_iter().filter(|(first, last)| first <= last);
    sides.into_iter().try_fold(0, |_, (first, last)| {
        interruptible(libc::SYS_close_range, &[first.into(), last.into(), flags, 0, 0, 0])
    })
}
