//! Folded stacks have one line for each distinct stack of names.

use dwell_formats::folded;
use dwell_profile::*;

/// Folds samples, each a stack of locations with the names of their frames, by the second of two metrics.
fn folded(samples: &[(&[&[&str]], u64)]) -> String {
    let mut builder = Builder::new(["other", "chosen"].map(|name| Metric::sampled(name, Unit::Count)));
    let process = builder.profile.processes.push(Process::default());
    let thread = builder.profile.threads.push(Thread { process, tid: 1, name: String::new() });
    let state = builder.state(State::default());
    for (address, &(locations, value)) in (0..).zip(samples) {
        let stack = locations.iter().fold(None, |parent, names| {
            let frames = names.iter().map(|name| builder.named_frame(name, None)).collect();
            let location = builder.location(Location { module: None, address, frames });
            Some(builder.stack(parent, location))
        });
        let sample = Sample { stack: stack.unwrap(), thread, state, time: 0, observations: 1 };
        builder.profile.samples.push(sample, [999, value]);
    }
    let mut output = Vec::new();
    folded::write(&builder.profile, MetricId::new(1), &mut output).unwrap();
    String::from_utf8(output).unwrap()
}

#[test]
fn stacks_that_differ_only_in_addresses_or_inlining_share_a_line() {
    let text = folded(&[
        (&[&["main"], &["z"]], 1),
        (&[&["main", "z"]], 2),
        (&[&["main"], &["a"]], 4),
        (&[&["main"]], 8),
        (&[&["idle"]], 0),
    ]);
    assert_eq!(text, "main 8\nmain;a 4\nmain;z 3\n");
}

#[test]
fn an_awkward_name_stays_one_frame() {
    let long = "x".repeat(20_000);
    let text =
        folded(&[(&[&["foo::<[u8; 2]>"], &["operator+"], &["</script>"], &["two\nlines"], &[&long]], 5)]);
    assert_eq!(text, format!("foo::<[u8: 2]>;operator+;</script>;two lines;{long} 5\n"));
}

#[test]
fn a_stack_can_be_100_000_deep() {
    assert_eq!(folded(&[(&vec![&["f"][..]; 100_000], 1)]), vec!["f"; 100_000].join(";") + " 1\n");
}
