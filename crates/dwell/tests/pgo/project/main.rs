//! Calls `counted` as often as its argument says, and is then killed.

#[cfg(not(own_flag))]
compile_error!("the project's own flags were lost");

unsafe extern "C" {
    safe fn raise(signal: i32) -> i32;
}

#[inline(never)]
fn counted() {
    std::hint::black_box(());
}

fn main() {
    const SIGKILL: i32 = 9;
    (0..std::env::args().nth(1).unwrap().parse().unwrap()).for_each(|_: u32| counted());
    raise(SIGKILL);
}
