//! Bad input gets one clear line, and nothing is lost.

use std::io::Read;
use std::os::unix::process::CommandExt;

use crate::lab::{Lab, MAIN_SETTINGS, Setting, assert_refused, eventually, expect_line, spawn, text};

#[test]
fn a_recording_that_cannot_start_runs_nothing_and_keeps_the_last_one() {
    let lab = Lab::new();
    lab.shell("echo precious > profile.dwell; echo '#!/no/such/shell' > shebang; cp shebang plain; chmod +x shebang");
    let cases = [
        ("", "nothing to record"),
        ("-- no-such-command", "no-such-command: command not found"),
        ("-- shebang", "write ./shebang"),
        ("-- ./plain", "Permission denied"),
        ("-- ./shebang", "interpreter"),
        ("-o no/such/folder -- echo ran", "cannot write no/such/folder"),
        ("-o . -- echo ran", "cannot write ."),
        ("-o /dev/full -- echo ran", "No space left"),
    ];
    for (arguments, cause) in cases {
        assert_refused(
            &lab.command(Setting::Plain, &format!("./dwell record {arguments}")).output().unwrap(),
            cause,
        );
    }
    let denied = lab.command(Setting::Container, "./dwell record -o new --sampler perf -- echo ran").output();
    assert_refused(&denied.unwrap(), "perf_event_open is denied");
    assert_eq!(
        lab.shell("cat profile.dwell; ls -A"),
        "precious\nconfine\ndwell\nplain\nprofile.dwell\nshebang\n"
    );
}

#[test]
fn a_new_recording_keeps_the_one_before() {
    let lab = Lab::new();
    lab.shell("./dwell record -q -- echo first; ./dwell record -q -- echo second");
    assert_eq!(lab.report("profile.dwell.old").0["command"][1], "first");
    assert_eq!(lab.report("").0["command"][1], "second");
}

#[test]
fn a_file_that_is_no_profile_gets_one_line() {
    let lab = Lab::new();
    lab.shell("./dwell record -q -o good -- true; head -c 20 good > cut; : > empty");
    let cases = [
        ("", "dwell record"),
        ("absent", "No such file"),
        ("empty", "empty"),
        ("cut", "cut short"),
        (".", "directory"),
        ("confine", "confine"),
    ];
    for (file, cause) in cases {
        assert_refused(
            &lab.command(Setting::Plain, &format!("./dwell report {file}")).output().unwrap(),
            cause,
        );
    }
}

#[test]
fn a_full_disk_stops_the_recording_and_not_the_program() {
    let lab = Lab::with("shares");
    let script = "ulimit -f 2; exec ./dwell record -q -- ./shares phases 0.3";
    let output = lab.command(Setting::Plain, "sh -c").arg(script).output().unwrap();
    assert!(output.status.success() && text(&output.stdout).contains("read_pipe"), "{output:?}");
    assert!(text(&output.stderr).contains("the recording stopped early"), "{output:?}");
    assert!(lab.report("").0["notes"].to_string().contains("cut short"));
}

#[test]
fn when_dwell_is_killed_the_program_goes_on_and_the_file_opens() {
    let lab = Lab::with("harmless");
    let ptrace = (Setting::Container, "--sampler ptrace");
    for (setting, options) in MAIN_SETTINGS.map(|setting| (setting, "")).into_iter().chain([ptrace]) {
        let mut dwell =
            spawn(lab.recorder(setting, &format!("{options} -- ./harmless survive")).process_group(0));
        expect_line(&mut dwell, "ready");
        eventually(|| lab.report("--by state").share("waiting in read") > 0.0);
        dwell.kill().unwrap();
        let (mut stdout, mut stderr, mut rest) =
            (dwell.stdout.take().unwrap(), dwell.stderr.take().unwrap(), String::new());
        dwell.wait().unwrap();
        stdout.read_to_string(&mut rest).unwrap();
        stderr.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "survived\n");
        let report = lab.report("--metric cpu");
        assert!(
            (report.seconds("work") - 0.2).abs() < 0.04
                && report.0["notes"].to_string().contains("unfinished"),
            "{report}"
        );
    }
}
