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
