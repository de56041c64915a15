//! A step that does nothing is a failure, and a failure leaves the tree as it was.

use crate::{CALLS, Project};

#[test]
fn each_step_that_fails_or_does_nothing_is_named_and_undone() {
    let (project, before) = Project::built();
    let in_cache = "$CC -O2 -c library.c && cat first > app";
    for (arguments, cause) in [
        (&["--build", "rm app app.o; echo no luck; false"][..], "\n  no luck"),
        (&["--build", "true"], "did not write"),
        (&["--build", "touch app"], "compiled nothing with optimization"),
        (
            &["--build", "$CC -DOWN_FLAG app.c library.c -pthread -o app"],
            "compiled nothing with optimization",
        ),
        (&["--build", in_cache], "app is not instrumented"),
        (&["--artifact", "other"], "did not make"),
        (&["--train", "true"], "training left no counts"),
        (&["--train", "./app 1; rm app; cp /bin/true app"], "the workload replaced app"),
        (&["--check", "echo wrong sum; false"], "the pgo build fails its check"),
        (&["--serve", "sleep 0.1; exit 3", "--ready", "true", "--train", "./app 1; sleep 2"], "status 3"),
        (&["--figure", "rate: (.*)"], "nothing matches --figure"),
        (&["--serve", "sleep 60", "--ready", "pign"], "not found"),
        (&["--serve", "echo port is taken; false", "--ready", "false"], "\n  port is taken"),
        (
            &["--serve", "sleep 60", "--ready", "false", "--ready-timeout=100ms"],
            "did not succeed within 100ms",
        ),
    ] {
        project.refuses(arguments, cause);
        assert_eq!(project.listing(), before, "{arguments:?}");
        assert!(!project.path("dwell-pgo").exists());
    }
}

#[test]
fn a_failed_run_resumes_unless_its_sources_changed() {
    let project = Project::new("cc");
    let arguments = ["--train", "sh train.sh", "--check", "sh check.sh"];
    project.write("train.sh", "false");
    project.write("check.sh", "false");
    project.expect(1, &arguments);
    assert_eq!(project.builds(), 2);

    project.write("train.sh", &format!("./app {CALLS}; echo >> trainings.log"));
    project.refuses(&arguments, "resuming after the last run's instrumented build");
    project.refuses(&arguments, "resuming after the last run's training");
    assert_eq!((project.builds(), project.read("trainings.log").len()), (4, 1));

    project.shell("echo >> library.c");
    project.expect(1, &arguments);
    assert_eq!(project.builds(), 7);

    project.write("check.sh", "./app 1");
    project.expect(0, &arguments);
    assert!(project.builds() == 8 && project.has_calls(CALLS));
}

#[test]
fn wrong_options_are_refused_before_any_build() {
    let project = Project::new("cc");
    project.refuses(&["--serve", "./app serve"], "--serve needs --ready");
    project.refuses(&["--via=count", "--deploy=true", "--stop=true"], "give --serve in place of --deploy");
    project.refuses(&["--figure", "("], "--figure");
    project.refuses(&["--spool", "."], "holds other files");
    project.refuses(&["use"], "holds no profile");
    project.refuses(&["dump", "counts"], "nothing was instrumented here");
    project.write("dwell.toml", "\u{feff}[pgo]\r\n\r\nbiuld = 'make'\r\n");
    project.refuses(&[], "dwell.toml: line 3: unknown field `biuld`");
    project.write("dwell.toml", "\u{feff}[pgo]\r\ntrain = 'true'\r\nbudget = 5\r\n");
    project.refuses(&[], "give --build");
    assert!(!project.path("builds.log").exists());
}
