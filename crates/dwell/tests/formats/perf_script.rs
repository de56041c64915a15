//! The text of `perf script`.

use crate::lab::Lab;
use crate::mutations::assert_survives_mutation;
use crate::stacks;

const TEXT: &str = "\
# ========
# hostname : far
my app 12 7/8 [001] 10.000001:    1000000 cpu-clock:u:
\t            1f2e größe(int (*)(), char)+0x1e (inlined)
\t            1f2e work+0x2e (/opt/a (b)/app (deleted))
\t            1100 main+0x10 (/opt/a (b)/app (deleted))

tmux: server     9/9     [000] 10.500001:          1 cpu-clock:u:
\t            1f00 work (/opt/a (b)/app)
\t            1100 main (/opt/a (b)/app)

tmux: server     9/9     [000] 10.600000: PERF_RECORD_LOST lost 4
tmux: server     9/9     [000] 11.000001:          3 page-faults:
\tffffffff81000000 [unknown] ([kernel.kallsyms])
\t            1100 main (/opt/a (b)/app)";

#[test]
fn offsets_blank_lines_and_line_ends_change_nothing_and_the_last_sample_counts() {
    let lab = Lab::new();
    let saved = [
        TEXT.to_owned(),
        format!("\u{feff}\n{TEXT}\n\n").replace('\n', "\r\n"),
        TEXT.replace("\n\n", "\n"),
        TEXT.replace('\n', "\n\n"),
        TEXT.replace('\t', "    "),
    ];
    for text in saved {
        lab.write("text", &text);
        assert_eq!(
            lab.folded("text"),
            stacks([("main;work;größe(int (*)(), char)", 1_000_000), ("main;work", 1)]),
            "{text}"
        );
        assert_eq!(lab.folded("text -m page-faults"), stacks([("main;[unknown]", 3)]));
    }
    let report = lab.report("text --no-inline --sort self");
    assert_eq!((&report.0["unit"], report.number("lost"), report.rows().len()), (&"ns".into(), 4.0, 2));
    assert_eq!((&report.rows()[0]["name"], &report.rows()[0]["module"]), (&"work".into(), &"app".into()));
    assert_eq!(lab.folded("text --from 0.4 --process 'tmux: server'"), stacks([("main;work", 1)]));
    assert_eq!(lab.report("text --by thread --thread 'my app 12'").number("total"), 1e6);
}

#[test]
fn one_heavy_sample_outweighs_nine_light_ones() {
    let (lab, sample) = (Lab::new(), |period, name| {
        format!("  dd  5  1.5: {period:10} cycles:      4005d0 {name}+0x1 (/bin/dd)\n")
    });
    lab.write("text", sample(1_000_000, "a") + &sample(1, "b").repeat(9));
    assert_eq!(lab.folded("text"), stacks([("a", 1_000_000), ("b", 9)]));
    assert_eq!(lab.folded("text -m samples"), stacks([("a", 1), ("b", 9)]));
}

#[test]
fn millions_of_samples_are_summed_without_loss() {
    let text = "a 1 1.0: 2 e:\n\t1 f (m)\na 1 2.0: 3 e:\n\t2 g (m)\n".repeat(1_001_000);
    let mut input = dwell_formats::Input::new(text.as_bytes()).unwrap();
    let profile = dwell_formats::read(&mut input, &mut dwell_formats::NoSymbols).unwrap();
    assert_eq!(profile.samples.values(profile.metric("e").unwrap()), [2_002_000, 3_003_000]);
    assert!(!profile.run.timed && profile.samples.iter().all(|sample| sample.observations == 1_001_000));
}

#[test]
fn cut_and_damaged_text_is_refused_with_its_line() {
    let lab = Lab::new();
    lab.assert_unreadable(&TEXT[..TEXT.len() - 20], "line 15: the file is cut short");
    lab.assert_unreadable(&TEXT[..TEXT.find("10.5").unwrap()], "line 8: this is neither a frame");
    lab.assert_unreadable(
        TEXT.replace("1100 main+", "xyz main+"),
        "line 6: a frame must begin with its address",
    );
    assert_survives_mutation("perf_script", TEXT.as_bytes(), 2000);
}

#[test]
#[ignore = "needs perf"]
fn every_choice_of_fields_gives_the_stacks_of_the_default() {
    let lab = Lab::new();
    lab.build("cc -O1 -g -fno-omit-frame-pointer", "shares.c", "shares");
    lab.perf("-e cpu-clock:u -c 1000000 -g -- ./shares pair 0.05");
    let read = |options: &str| {
        lab.shell(&format!("HOME=. perf script {options} > text"));
        lab.folded("text -m samples")
    };
    let expected = read("--no-inline");
    assert_eq!(expected.values().sum::<u64>() as f64, lab.report("perf.data").number("samples"));
    for options in [
        "--header --ns -F +pid,+misc",
        "--show-task-events --show-mmap-events",
        "-F comm,tid,event,period,ip,sym,dso",
        "-F comm,ip,sym",
        "-F time,period,ip,sym,symoff",
        "-F ip,sym",
    ] {
        assert_eq!(read(&format!("--no-inline {options}")), expected, "{options}");
    }
    assert_eq!(crate::pprof::dwell_top(&lab, "text"), read("-G"));
}

#[test]
fn a_threads_name_may_look_like_a_time() {
    let lab = Lab::new();
    lab.write("text", "v 1.5: x  12  7.000001:     250000 cpu-clock:\n\t4005d0 f (/a)\n");
    let report = lab.report("text --by thread");
    assert_eq!((report.number("total"), &report.rows()[0]["name"]), (250_000.0, &"v 1.5: x (12)".into()));
}
