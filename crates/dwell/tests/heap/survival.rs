//! The program goes on and the profile stays usable, whatever happens to either side.

use std::io::Write;
use std::process::Child;

use crate::exact::read;
use crate::lab::{Lab, Setting, assert_refused, eventually, expect_line, spawn};

fn serve(lab: &Lab, case: &str) -> Child {
    let mut dwell = spawn(&mut lab.heap_command(Setting::Plain, &format!("./heap {case}")));
    expect_line(&mut dwell, "ready");
    dwell
}

fn let_finish(dwell: &mut Child) {
    dwell.stdin.take().unwrap().write_all(b"\n").unwrap();
    expect_line(dwell, "done");
}

fn signal(child: &Child, number: i32) {
    // SAFETY: the call takes plain numbers.
    assert_eq!(unsafe { libc::kill(child.id().cast_signed(), number) }, 0);
}

#[test]
fn a_killed_program_leaves_its_last_allocation_and_its_status() {
    let lab = Lab::with("heap");
    let output = lab.heap_command(Setting::Plain, "./heap killed").output().unwrap();
    assert_eq!(output.status.code(), Some(137));
    assert_eq!(lab.values("leaked-bytes", ["leak"]), [5_000_000]);
}

#[test]
fn a_running_program_can_be_read_and_outlives_a_killed_dwell() {
    let lab = Lab::with("heap");
    let mut dwell = serve(&lab, "serve");
    eventually(|| {
        read(&lab).is_some_and(|profile| profile.sizes.iter().any(|class| class.bytes == 5_000_000))
    });
    dwell.kill().unwrap();
    let_finish(&mut dwell);
    dwell.wait().unwrap();
    assert_eq!(lab.values("leaked-bytes", ["leak"]), [5_000_000]);
}

#[test]
#[ignore = "needs ten seconds"]
fn the_program_gives_up_on_a_stopped_dwell_which_then_says_so() {
    let lab = Lab::with("heap");
    let mut dwell = serve(&lab, "serve");
    signal(&dwell, libc::SIGSTOP);
    let_finish(&mut dwell);
    signal(&dwell, libc::SIGCONT);
    assert!(crate::succeeded(&dwell.wait_with_output().unwrap()).contains("ended early"));
}

#[test]
fn an_idle_daemon_is_left_running() {
    let lab = Lab::with("heap");
    let mut dwell = serve(&lab, "daemon");
    eventually(|| dwell.try_wait().unwrap().is_some());
    let_finish(&mut dwell);
    assert!(dwell.wait().unwrap().success());
    assert!(read(&lab).unwrap().notes.iter().any(|note| note.text.contains("still running")));
}

#[test]
fn forks_from_a_threaded_program_under_a_rain_of_signals_finish_and_count() {
    let lab = Lab::with("heap");
    for sampling in ["", "--sample 1"] {
        lab.heap(&format!("{sampling} ./heap forks"));
        assert_eq!(lab.values("alloc-bytes", ["in_child"]), [40 * 20_000]);
    }
}

#[test]
#[ignore = "needs g++"]
fn threads_that_throw_load_and_trace_finish() {
    let lab = Lab::new();
    lab.build("g++ -O2 -g", "loader.cpp", "loader");
    lab.heap("./loader");
    assert_eq!(lab.on_path("leaked-bytes", "throw_one()"), 0);
    assert!(lab.values("alloc-count", ["throw_one()", "load_one()"]).iter().all(|&count| count > 0));
}

#[test]
fn bad_arguments_are_refused_before_the_program_runs() {
    let lab = Lab::new();
    let run = |arguments| lab.heap_command(Setting::Plain, arguments).output().unwrap();
    assert_refused(&run(""), "nothing to record");
    assert_refused(&run("-o missing/file touch ran"), "cannot write missing/file");
    assert_eq!(run("./missing").status.code(), Some(127));
    assert!(["--sample 0 touch ran", "--sample 1.5X touch ran"].iter().all(|it| !run(it).status.success()));
    assert!(!lab.path("ran").exists());
}
