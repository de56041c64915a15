//! Merging and pushing, as a user meets them.

#[allow(dead_code, reason = "the readers' tests use the rest")]
#[path = "../formats/files.rs"]
mod files;
#[allow(dead_code, reason = "the recorder's tests use the rest")]
#[path = "../record/lab.rs"]
mod lab;
mod merge;
#[path = "../formats/proto.rs"]
mod proto;
mod push;
mod stand_in;

use dwell_profile::{Builder, Location, Metric, Module, Process, Profile, Sample, State, Thread, Unit};

use self::files::{Stacks, stacks};
use self::lab::Lab;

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
    fn save(&self, name: &str, profile: &Profile) {
        dwell_profile::file::write(profile, std::fs::File::create(self.path(name)).unwrap()).unwrap();
    }

    fn load(&self, name: &str) -> Profile {
        dwell_profile::file::read(&self.read(name)[..]).unwrap()
    }
}
