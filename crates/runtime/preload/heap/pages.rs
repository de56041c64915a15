//! The program's own anonymous mappings. Those of its allocator are the heap, and are left out.

use crate::entries::{Call, Doing, current};
use crate::sys::Next;
use crate::wire::{Op, Paging};
use crate::{lane, process};

const FAILED: usize = usize::MAX;
const MAP_FIXED: usize = 0x10;
const MAP_ANONYMOUS: usize = 0x20;
const MREMAP_DONTUNMAP: usize = 4;
const ANY_ACCESS: usize = 7;

fn send(call: &Call, paging: Paging, address: usize, bytes: usize) {
    let thread = current();
    let valid = address.is_multiple_of(Paging::PAGE_BYTES as usize);
    if thread.doing.get() != Doing::Nothing || !valid {
        return;
    }
    let Some(segment) = process::segment().filter(|_| !process::is_allocator(call.return_address)) else {
        return;
    };
    lane::send(thread, segment, |lane| {
        if matches!(paging, Paging::Mapped | Paging::Opened | Paging::MovedTo) {
            lane.stack(call);
        }
        lane.stamp();
        lane.put(Op::Size, bytes);
        lane.put(Op::Pages, address + paging as usize);
    });
}

pub fn map(call: &Call, next: &Next) -> usize {
    let ([_, bytes, access, flags, ..], address) = (call.arguments, call.forward(next));
    if flags & MAP_ANONYMOUS != 0 {
        send(call, if access & ANY_ACCESS == 0 { Paging::Reserved } else { Paging::Mapped }, address, bytes);
    } else if flags & MAP_FIXED != 0 {
        send(call, Paging::Unmapped, address, bytes);
    }
    address
}

pub fn unmap(call: &Call, next: &Next) -> usize {
    send(call, Paging::Unmapped, call.arguments[0], call.arguments[1]);
    call.forward(next)
}

pub fn remap(call: &Call, next: &Next) -> usize {
    let [old, old_bytes, bytes, flags, ..] = call.arguments;
    send(call, Paging::MovedFrom, old, if flags & MREMAP_DONTUNMAP == 0 { old_bytes } else { 0 });
    let address = call.forward(next);
    let (now, bytes) = if address == FAILED { (old, old_bytes) } else { (address, bytes) };
    send(call, Paging::MovedTo, now, bytes);
    address
}

pub fn protect(call: &Call, next: &Next) -> usize {
    let ([address, bytes, access, ..], error) = (call.arguments, call.forward(next));
    if error as i32 == 0 {
        send(call, if access & ANY_ACCESS == 0 { Paging::Closed } else { Paging::Opened }, address, bytes);
    }
    error
}
