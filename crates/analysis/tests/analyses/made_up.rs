//! Profiles written down as text.
//!
//! In a stack such as `main:3 > parse:10 ~ next:20`, the root comes first, `>` is a call and `~` an inlined
//! call. A number is a line of `/src/app.c`. All functions are in `/bin/app`.

use dwell_profile::*;

/// A profile with the `wall` metric, whose samples follow each other in time.
pub struct MadeUp {
    pub builder: Builder,
    pub thread: ThreadId,
    pub state: State,
    time: u64,
}

impl MadeUp {
    pub fn new() -> Self {
        let mut builder = Builder::new([Metric::sampled(Metric::WALL, Unit::Nanoseconds)]);
        builder.profile.run.timed = true;
        let process =
            builder.profile.processes.push(Process { pid: 1, name: "app".into(), labels: Vec::new() });
        let thread = builder.profile.threads.push(Thread { process, tid: 1, name: "main".into() });
        Self { builder, thread, state: Activity::Running.into(), time: 0 }
    }

    pub fn location(&mut self, text: &str) -> LocationId {
        let builder = &mut self.builder;
        let module = Some(builder.module(Module { path: "/bin/app".into(), build_id: vec![1] }));
        let file = builder.file(File { path: "/src/app.c".into(), ..File::default() });
        let frame = |text: &str| {
            let numbered = text.rsplit_once(':').and_then(|(name, line)| Some((name, line.parse().ok()?)));
            let (name, line) = numbered.unwrap_or((text, 0));
            Frame { file: (line > 0).then_some(file), line, ..builder.named_frame(name, module) }
        };
        let frames = text.split(" ~ ").map(frame).collect();
        builder.location(Location { module, address: 0, frames })
    }

    /// Adds a sample that stands for `observations` observations.
    pub fn add(&mut self, stack: &str, value: u64, observations: u32) {
        let stack = stack.split(" > ").fold(None, |parent, text| {
            let location = self.location(text);
            Some(self.builder.stack(parent, location))
        });
        self.add_at(stack.unwrap(), value, observations);
    }

    pub fn add_at(&mut self, stack: StackId, value: u64, observations: u32) {
        let state = self.builder.state(self.state.clone());
        let sample = Sample { stack, thread: self.thread, state, time: self.time, observations };
        self.builder.profile.samples.push(sample, [value]);
        self.time += value;
    }

    pub fn finish(self) -> Profile {
        self.builder.profile.validate().unwrap();
        self.builder.profile
    }
}

/// A profile in which each stack was observed this many times, for 1 ns each.
pub fn profile(stacks: &[(&str, u32)]) -> Profile {
    let mut made_up = MadeUp::new();
    stacks.iter().for_each(|&(stack, count)| made_up.add(stack, count.into(), count));
    made_up.finish()
}

/// What `dwell count` would write for a run with these stacks, in which each observation is one call.
pub fn counted(stacks: &Profile) -> Profile {
    let metrics = [
        Metric::exact(Metric::INSTRUCTIONS, Unit::Count),
        Metric::sampled(Metric::SAMPLED_INSTRUCTIONS, Unit::Count),
    ];
    let empty =
        Profile { metrics: metrics.into_iter().collect(), samples: Samples::new(2), ..stacks.clone() };
    let mut builder = Builder::resume(Profile { run: Run::default(), ..empty });
    for (sample, &value) in stacks.samples.iter().zip(stacks.samples.values(Id::new(0))) {
        let path = std::iter::successors(Some(sample.stack), |&node| stacks.stacks[node].parent);
        let path: Vec<_> = path.map(|node| stacks.stacks[node].location).collect();
        let hosts: Vec<_> = path.iter().map(|&id| stacks.locations[id].frames[0].function).collect();
        let calls: Vec<_> = path[1..].iter().zip(&hosts).collect();
        let (stack, thread) = (builder.stack(None, path[0]), Some(sample.thread));
        let profile = &mut builder.profile;
        profile.samples.push(Sample { stack, observations: 0, ..sample }, [value]);
        profile.samples.push(sample, [0, value]);
        for (at, &(&caller, &callee)) in calls.iter().enumerate() {
            let values = vec![if calls[..at].contains(&calls[at]) { 0 } else { value }, 0];
            profile.arcs.push(Arc { caller, callee, thread, calls: sample.observations.into(), values });
        }
        for (_, &function) in hosts.iter().enumerate().filter(|&(at, id)| !hosts[..at].contains(id)) {
            profile.totals.push(Total { function, thread, values: vec![value, 0] });
        }
    }
    builder.profile.validate().unwrap();
    builder.profile
}
