//! However a run is cut off, it leaves the tree as it was, and no process.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::{CALLS, Project, request};

const TRAINING: [&str; 6] =
    ["--serve", "./app serve", "--ready", "test -s pid", "--train", "echo $PPID > worker; sleep 60"];

/// Starts a run in a process group of its own, and waits for a command to write the worker's id to `worker`.
fn start(project: &Project, arguments: &[&str]) -> Child {
    project.shell("rm -f pid worker");
    let mut command = project.pgo(arguments);
    // SAFETY: `signal` may be called after a fork. The tests may have been started with SIGINT ignored.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        })
    };
    let dwell = command.process_group(0).stderr(Stdio::piped()).spawn().unwrap();
    let began = Instant::now();
    while !project.path("worker").metadata().is_ok_and(|file| file.len() > 0) {
        assert!(began.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
    dwell
}

#[test]
fn any_signal_to_either_process_ends_the_daemon_and_brings_the_earlier_build_back() {
    let (project, before) = Project::built();
    project.shell("mkfifo in out");
    // This build makes one more product as it is told to end.
    let build =
        "trap 'cp /bin/true library.o; exit' TERM; echo $$ > pid; echo $PPID > worker; sleep 60 & wait";
    let build = ["--build", build];
    for (arguments, kill, status) in [
        (&build[..], "-TERM GUARD", Some(130)),
        (&build, "-KILL $(cat worker)", Some(1)),
        (&TRAINING, "-INT -GUARD", Some(130)),
        (&TRAINING, "-KILL -GUARD", None),
        (&TRAINING, "-KILL $(cat worker)", Some(1)),
    ] {
        let dwell = start(&project, arguments);
        project.refuses(&[], "another `dwell pgo` is at work");
        project.shell(&format!("kill {}", kill.replace("GUARD", &dwell.id().to_string())));
        // The pipe closes when both processes are gone.
        assert_eq!(dwell.wait_with_output().unwrap().status.code(), status, "{kill}");
        assert!(project.daemon_is_gone(), "{kill}");
        assert_eq!(project.listing(), before, "{kill}");
    }
}

#[test]
fn if_both_are_killed_the_next_run_says_where_the_earlier_files_are() {
    let (project, _) = Project::built();
    let earlier = project.read("app");
    let dwell = start(&project, &["--build", "rm app; echo $PPID > worker; exec sleep 60"]);
    project.shell(&format!("kill -STOP $(cat worker) {0}; kill -KILL $(cat worker) {0}", dwell.id()));
    dwell.wait_with_output().unwrap();
    let [_, said] = project.expect(1, &["--build", "false"]);
    let folder = said.lines().next().unwrap().split_once("the files that it found are in ").unwrap().1;
    assert!(std::fs::read(format!("{folder}{}", project.path("app").display())).unwrap() == earlier);
}

#[test]
fn the_client_of_a_killed_daemon_is_not_awaited_for_ever() {
    let project = Project::new("cc");
    project.shell("mkfifo in out");
    let train = format!("kill -KILL $(cat pid); {}", request(CALLS));
    project.refuses(
        &["--serve", "echo $$ > pid; exec sleep 60", "--ready", "test -s pid", "--train", &train],
        "SIGKILL",
    );
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn on_a_full_disk_the_earlier_build_and_profile_stay() {
    let project = Project::new("cc");
    let script = format!(
        "cp -r . ../files; mount -t tmpfs -o size=1m none .; cd $PWD; cp -r ../files/. .
         '{dwell}' pgo > /dev/null
         list() {{ cksum app *.o *.so dwell-pgo/*/*; }}
         list > ../before
         for step in train check; do
             if '{dwell}' pgo --$step './app 1; cat /dev/zero > filler; true' 2> ../said; then exit 1; fi
             grep -q 'No space left' ../said; list | cmp - ../before; rm filler
         done
         mkdir ../spool; mount -t tmpfs -o size=64k none ../spool
         if '{dwell}' pgo --spool ../spool --train 'cat /dev/zero > ../spool/pool.0; ./app 1' 2> ../said; then exit 1; fi
         grep -q 'spool: No space left' ../said",
        dwell = env!("CARGO_BIN_EXE_dwell")
    );
    project.write("../full.sh", &script);
    project.shell("unshare --mount sh -ex ../full.sh");
}
