//! Picks the samplers for a recording, and gathers their events.

use std::path::Path;

use dwell_binary::{Binary, DebugSearch};

use super::perf::{Perf, Reach, Start};
use super::ptrace::Ptrace;
use super::timer::Timer;
use super::{Event, Sampler, Source};
use crate::clock;
use crate::procfs::{self, Task};
use crate::{Error, Options, SamplerChoice};

/// The main sampler, and those that assist it.
pub struct Samplers {
    all: Vec<Box<dyn Sampler>>,
    frequency: Option<u32>,
    /// The index of the sampler for threads that the timer does not reach, once there is one.
    fallback: Option<usize>,
    paused: bool,
    /// What has been drained and not taken, and how many samples were lost meanwhile.
    events: Vec<Event>,
    lost: u64,
    /// When the samplers must be drained again.
    due: u64,
}

fn boxed(sampler: Result<impl Sampler + 'static, Error>) -> Result<Box<dyn Sampler>, Error> {
    Ok(Box::new(sampler?))
}

impl Samplers {
    /// Starts sampling `pid`, which is either running or about to execute `program`.
    pub fn start(options: &Options, pid: u32, program: Option<&Path>) -> Result<Self, Error> {
        let start = if program.is_some() { Start::AtExec } else { Start::Now };
        let tasks = procfs::family(pid);
        let perf = |reach, clock| boxed(Perf::following(&tasks, start, reach, clock, options));
        let any_perf = |clock| perf(Reach::Kernel, clock).or_else(|_| perf(Reach::User, clock));
        let ptrace = || boxed(Ptrace::checked(pid, options.frequency));
        let timer = || {
            let refuse = |why: &str| Err(Error::Sampler("timer", format!("{why}; use `--sampler auto`")));
            match program.map(|path| Binary::open(path, DebugSearch::default())) {
                None => refuse("it works only for a program that dwell starts"),
                Some(Ok(binary)) if binary.is_static() => refuse("the program is statically linked"),
                Some(_) => boxed(Timer::new(options.frequency)),
            }
        };
        let main = match options.sampler {
            SamplerChoice::Perf => any_perf(true),
            SamplerChoice::Timer => timer(),
            SamplerChoice::Ptrace => ptrace(),
            SamplerChoice::Auto => perf(Reach::Kernel, true)
                .or_else(|_| timer())
                .or_else(|_| perf(Reach::User, true))
                .or_else(|_| ptrace()),
        }?;
        let mut all = vec![main];
        if !options.counters.is_empty() && matches!(all[0].source(), Source::Timer | Source::Ptrace) {
            all.push(any_perf(false)?);
        }
        let (fallback, paused, events, lost, due) = Default::default();
        Ok(Self { all, frequency: options.frequency, fallback, paused, events, lost, due })
    }

    pub fn main(&self) -> &dyn Sampler {
        &*self.all[0]
    }

    pub fn each(&mut self) -> impl Iterator<Item = &mut Box<dyn Sampler>> {
        self.all.iter_mut()
    }

    /// The longest time that may pass until the next drain.
    pub fn patience(&self) -> u64 {
        self.all.iter().map(|sampler| sampler.patience()).min().expect("there is a main sampler")
    }

    /// Empties the samplers' buffers if that is due. Any loop over all threads must call this.
    pub fn keep_up(&mut self) {
        if clock::now() >= self.due {
            self.drain();
        }
    }

    fn drain(&mut self) {
        self.lost += self.all.iter_mut().map(|sampler| sampler.drain(&mut self.events)).sum::<u64>();
        self.due = clock::now().saturating_add(self.patience());
    }

    /// All that happened before now, in order, and how many samples were lost. Later events stay, since their
    /// causes may not have arrived from the other CPUs.
    pub fn take(&mut self) -> (Vec<Event>, u64) {
        let horizon = clock::now();
        self.drain();
        self.events.sort_by_key(|event| event.time);
        let later = self.events.split_off(self.events.partition_point(|event| event.time <= horizon));
        (std::mem::replace(&mut self.events, later), std::mem::take(&mut self.lost))
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
        self.each().for_each(|sampler| sampler.set_paused(paused));
    }

    /// Finds a sampler for a thread that the timer does not reach, such as one of a static child program.
    pub fn adopt(&mut self, task: Task) -> Option<Source> {
        if self.fallback.is_none() {
            let perf = |reach| boxed(Perf::for_adoption(reach, self.frequency));
            if let Ok(perf) = perf(Reach::Kernel).or_else(|_| perf(Reach::User)) {
                self.all.push(perf);
                self.set_paused(self.paused);
                self.fallback = Some(self.all.len() - 1);
            }
        }
        self.fallback = self.fallback.or_else(|| self.ptrace(task));
        let fallback = &mut self.all[self.fallback?];
        fallback.adopt(task).then(|| fallback.source())
    }

    /// Whether a thread can be sampled by brief stops, which then happens when it is seen running. Unlike `perf`
    /// without privileges, they give a stack to time in the kernel too.
    pub fn can_stop(&mut self, task: Task) -> bool {
        self.ptrace(task).is_some()
    }

    fn ptrace(&mut self, task: Task) -> Option<usize> {
        self.all.iter().position(|sampler| sampler.source() == Source::Ptrace).or_else(|| {
            self.all.push(boxed(Ptrace::checked(task.pid, self.frequency)).ok()?);
            Some(self.all.len() - 1)
        })
    }
}
