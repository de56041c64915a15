//! The flags that `record`, `heap` and `count` share.

use crate::lab::{Lab, Setting, assert_refused, text};

#[test]
fn all_three_recorders_take_labels_and_refuse_alike() {
    let lab = Lab::new();
    for tool in ["record", "heap", "count"] {
        let run = |flags| lab.command(Setting::Plain, &format!("./dwell {tool} {flags}")).output().unwrap();
        assert!(run("--label build=nightly -- ls -l").status.success());
        assert_eq!(lab.report("--by label:build").share("nightly"), 1.0, "{tool}");
        assert_refused(&run(""), "nothing to record");
        assert!(text(&run("--debug-dir none -- true").stderr).contains("no such folder"), "{tool}");
    }
}

/// A process keeps the account of its children's time and memory across `exec`.
#[test]
fn what_ran_before_dwell_in_its_process_is_not_charged_to_the_program() {
    let lab = Lab::new();
    let earlier = "dd if=/dev/zero of=/dev/null bs=200M count=20 2>/dev/null";
    lab.shell(&format!("{earlier}; exec ./dwell record -- true"));
    let report = lab.report("--metric cpu");
    assert!(report.number("total") < 5e7, "{report}");
    lab.shell(&format!("{earlier}; exec ./dwell heap -- ls"));
    let profile = dwell_profile::file::read(std::fs::File::open(lab.path("profile.dwell")).unwrap()).unwrap();
    let resident = profile.memory.iter().map(|snapshot| snapshot.resident).max().unwrap();
    assert!((1..100 << 20).contains(&resident), "{resident}");
}
