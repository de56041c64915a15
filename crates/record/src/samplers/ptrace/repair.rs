//! Hides a `ptrace` stop from the system call in which it landed.
//!
//! To the kernel the stop is a pending signal. A call that was about to wait fails with EINTR, and is
//! made to start again. One that was moving data returns a short count; the thread is then steered through
//! further calls for the rest, and finally given the whole count and its own registers back.

use std::os::unix::fs::FileTypeExt;

use libc::user_regs_struct as Registers;

use crate::procfs::Task;

/// The kernel's own codes from ERESTARTSYS to ERESTART_RESTARTBLOCK, which it never lets a program see.
const RESTARTING: std::ops::RangeInclusive<i64> = -516..=-512;
/// Start the call again, unless a signal handler runs first: then the EINTR is real.
const ERESTARTNOHAND: i64 = 514;
const SYSCALL_BYTES: u64 = 2;
const MAX_IOVECS: u64 = 1024;

fn call(registers: &Registers) -> i64 {
    registers.orig_rax.cast_signed()
}

/// Makes a call that had begun to wait start again, and says whether there was one.
pub fn restart_wait(registers: &mut Registers) -> bool {
    // `close` has let go of the descriptor by then, and must not be repeated.
    if call(registers) >= 0
        && call(registers) != libc::SYS_close
        && registers.rax.cast_signed() == -i64::from(libc::EINTR)
    {
        registers.rax = (-ERESTARTNOHAND).cast_unsigned();
    }
    call(registers) >= 0 && RESTARTING.contains(&registers.rax.cast_signed())
}

/// The rest of a transfer that was cut short.
pub struct Transfer {
    /// The registers as the call returned them. `rax` grows as pieces are moved.
    original: Registers,
    /// The call that moves one piece, with its other arguments.
    next: Registers,
    /// The address and length of what is left, last first.
    pieces: Vec<(u64, u64)>,
    inside_call: bool,
}

impl Transfer {
    /// If the call that just returned was cut short, changes `registers` so that it goes on.
    pub fn resume(task: Task, registers: &mut Registers) -> Option<Self> {
        let mut moved = u64::try_from(registers.rax.cast_signed()).ok().filter(|&moved| moved > 0)?;
        let (next, mut pieces) = plan(task, registers)?;
        for (address, length) in &mut pieces {
            let done = moved.min(*length);
            (*address, *length, moved) = (*address + done, *length - done, moved - done);
        }
        pieces.retain(|&(_, length)| length > 0);
        pieces.reverse();
        let mut transfer = Self { original: *registers, next, pieces, inside_call: false };
        (!transfer.pieces.is_empty() && would_have_finished(task, registers) && transfer.proceed(registers))
            .then_some(transfer)
    }

    /// Sets up the call for the next piece, or else the return. Says whether there is a call.
    fn proceed(&mut self, registers: &mut Registers) -> bool {
        let Some(&(address, length)) = self.pieces.last() else { return self.give_up(registers) };
        *registers = Registers { rax: self.next.orig_rax, rip: self.next.rip - SYSCALL_BYTES, ..self.next };
        if call(registers) == libc::SYS_getrandom {
            (registers.rdi, registers.rsi) = (address, length);
        } else {
            (registers.rsi, registers.rdx) = (address, length);
        }
        true
    }

    /// Handles the entry or exit of one of its calls, and says whether to keep tracing.
    pub fn at_call_stop(&mut self, registers: &mut Registers) -> bool {
        self.inside_call = !self.inside_call;
        if self.inside_call {
            return true;
        }
        let moved = u64::try_from(registers.rax.cast_signed()).unwrap_or(0);
        self.original.rax += moved;
        // This time the cause is a real signal, an error or the end of the data.
        if self.pieces.pop().is_none_or(|(_, length)| moved < length) {
            self.pieces.clear();
        }
        self.proceed(registers)
    }

    /// Returns to the program with what has been moved.
    pub fn give_up(&self, registers: &mut Registers) -> bool {
        *registers = self.original;
        false
    }

    /// Makes the call in progress the last.
    pub fn stop_early(&mut self) {
        self.pieces.clear();
    }
}

/// The call that continues this one, and the buffers that this one was given.
fn plan(task: Task, it: &Registers) -> Option<(Registers, Vec<(u64, u64)>)> {
    let words = |address, count: u64| {
        let mut bytes = vec![0; count as usize * 8];
        (task.read(address, &mut bytes) == bytes.len())
            .then(|| bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect::<Vec<_>>())
    };
    let iovecs = |address, count: u64| {
        Some(words(address, 2 * count.min(MAX_IOVECS))?.chunks(2).map(|pair| (pair[0], pair[1])).collect())
    };
    match call(it) {
        libc::SYS_getrandom => Some((*it, vec![(it.rdi, it.rsi)])),
        libc::SYS_read | libc::SYS_write | libc::SYS_sendto | libc::SYS_recvfrom => {
            Some((*it, vec![(it.rsi, it.rdx)]))
        }
        libc::SYS_writev => {
            Some((Registers { orig_rax: libc::SYS_write as u64, ..*it }, iovecs(it.rsi, it.rdx)?))
        }
        libc::SYS_sendmsg => {
            let header = words(it.rsi, 4)?;
            Some((
                Registers { orig_rax: libc::SYS_sendto as u64, r10: it.rdx, r8: 0, r9: 0, ..*it },
                iovecs(header[2], header[3])?,
            ))
        }
        _ => None,
    }
}

/// Whether, left alone, the call would not have returned before moving everything.
fn would_have_finished(task: Task, it: &Registers) -> bool {
    if call(it) == libc::SYS_getrandom {
        return true;
    }
    let descriptor = it.rdi as u32;
    let path = task.path(&format!("fd/{descriptor}"));
    let info = std::fs::read_to_string(task.path(&format!("fdinfo/{descriptor}"))).unwrap_or_default();
    let mode = info.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
    let Some((mode, kind)) = mode.zip(std::fs::metadata(&path).ok().map(|metadata| metadata.file_type()))
    else {
        return false;
    };
    let blocks = |flags: u64| mode & libc::O_NONBLOCK == 0 && flags as i32 & libc::MSG_DONTWAIT == 0;
    match call(it) {
        libc::SYS_read => std::fs::read_link(&path).is_ok_and(|file| {
            ["/dev/zero", "/dev/urandom", "/dev/random"].map(std::path::Path::new).contains(&&*file)
        }),
        libc::SYS_recvfrom => {
            blocks(it.r10)
                && it.r10 as i32 & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL
                && is_stream(&path)
        }
        libc::SYS_sendto => blocks(it.r10),
        libc::SYS_sendmsg => blocks(it.rdx),
        _ => blocks(0) && (kind.is_fifo() || kind.is_socket() || kind.is_char_device()),
    }
}

/// A short datagram is whole, whatever the flags say. A socket names its protocol in an attribute.
fn is_stream(path: &str) -> bool {
    let mut name = [0u8; 32];
    let Ok(path) = std::ffi::CString::new(path) else { return false };
    // SAFETY: both strings end in zero, and the call writes no more than the length given.
    unsafe {
        libc::getxattr(path.as_ptr(), c"system.sockprotoname".as_ptr(), name.as_mut_ptr().cast(), name.len())
    };
    name.starts_with(b"TCP") || name.starts_with(b"UNIX-STREAM")
}
