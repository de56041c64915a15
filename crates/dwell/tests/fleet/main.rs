//! Merging, pushing, and the files of perf, pprof and gperftools, as a user meets them.

mod gperftools;
#[allow(dead_code, reason = "the recorder's tests use the rest")]
#[path = "../record/lab.rs"]
mod lab;
mod merge;
mod perf_data;
mod perf_script;
mod pprof;
mod proto;
mod push;
mod stand_in;

use std::collections::BTreeMap;
use std::process::Output;

use dwell_profile::{Builder, Location, Metric, Module, Process, Profile, Sample, State, Thread, Unit};

use self::lab::{Lab, Setting, assert_refused};

/// Each stack, from the root and with `;` between its frames, and its value.
type Stacks = BTreeMap<String, u64>;

fn stacks<const N: usize>(rows: [(&str, u64); N]) -> Stacks {
    rows.into_iter().map(|(stack, value)| (stack.to_owned(), value)).collect()
}

/// A timed profile of one thread of `/bin/app`, in which each stack runs for its value and waits as long.
fn made_up(rows: &Stacks) -> Profile {
    let mut builder =
        Builder::new([Metric::WALL, Metric::CPU].map(|name| Metric::sampled(name, Unit::Nanoseconds)));
    let module = Some(builder.module(Module { path: "/bin/app".into(), build_id: vec![0xab; 20] }));
    let process = builder.profile.processes.push(Process { pid: 7, name: "app".into(), labels: Vec::new() });
    let thread = builder.profile.threads.push(Thread { process, tid: 8, name: "worker".into() });
    let state = builder.state(State::default());
    for (time, (frames, &value)) in (0..).zip(rows) {
        let stack = frames.split(';').fold(None, |parent, name| {
            let frames = vec![builder.named_frame(name, module)];
            let location = builder.location(Location { module, address: 0, frames });
            Some(builder.stack(parent, location))
        });
        builder
            .profile
            .samples
            .push(Sample { stack: stack.unwrap(), thread, state, time, observations: 1 }, [2 * value, value]);
    }
    (builder.profile.run.timed, builder.profile.run.duration) = (true, 1_000_000_000);
    builder.profile
}

impl Lab {
    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn save(&self, name: &str, profile: &Profile) {
        dwell_profile::file::write(profile, std::fs::File::create(self.path(name)).unwrap()).unwrap();
    }

    fn load(&self, name: &str) -> Profile {
        dwell_profile::file::read(&self.read(name)[..]).unwrap()
    }

    fn dwell(&self, arguments: &str) -> Output {
        self.command(Setting::Plain, &format!("./dwell {arguments}")).output().unwrap()
    }

    fn folded(&self, arguments: &str) -> Stacks {
        let text = self.shell(&format!("./dwell export --format folded {arguments}"));
        let rows = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        rows.map(|(stack, value)| (stack.to_owned(), value.parse().unwrap())).collect()
    }

    /// Asserts that a file with these bytes is refused for this cause.
    #[track_caller]
    fn assert_unreadable(&self, bytes: impl AsRef<[u8]>, cause: &str) {
        self.write("bad", bytes);
        assert_refused(&self.dwell("report bad"), cause);
    }
}

/// Reads seeded cuts and corruptions of a file, none of which may panic or give an invalid profile.
/// Returns how many were refused.
fn read_damaged(bytes: &[u8], rounds: usize) -> usize {
    let mut random = fastrand::Rng::with_seed(7);
    let is_refused = |round: &usize| {
        let mut bytes = bytes.to_vec();
        let at = random.usize(..bytes.len());
        match round % 3 {
            0 => bytes.truncate(at),
            1 => bytes[at] = random.u8(..),
            _ => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
        }
        let Ok(mut input) = dwell_formats::Input::new(&bytes[..]) else { return true };
        match dwell_perf_data::recognise(input.head()) {
            true => dwell_perf_data::read(&mut input, None, &mut |_, _| None)
                .map(|it| it.validate().unwrap())
                .is_err(),
            false => dwell_formats::read(&mut input, &mut dwell_formats::NoSymbols).is_err(),
        }
    };
    (0..rounds).filter(is_refused).count()
}
