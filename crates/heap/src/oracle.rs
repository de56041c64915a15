//! The thread that tells the program's threads how to unwind an address, while they wait.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dwell_binary::generated::{Generated, Methods};
use dwell_binary::unwind::{AddressSpace, Backing, Compact, Host, Mapping, Place, Unwinder};
use dwell_profile::{Id, LocationId, marker};
use dwell_record::{Binaries, Task};
use dwell_runtime::heap::{CUT_LOCATION, LANES, Lane, Rule, Segment, Spinner, Way};
use rustc_hash::FxHashMap;

use crate::system;

/// The location that stands for the memory of a program that the library could not enter.
pub const UNSEEN_LOCATION: u32 = CUT_LOCATION + 1;
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// The places that have been numbered and not named yet. Each is here before any event refers to it.
pub type Places = Arc<Mutex<Vec<Place>>>;

/// The code of one process.
#[derive(Clone, Default)]
struct Image {
    space: AddressSpace,
    unloads: u32,
}

pub struct Oracle {
    segment: &'static Segment,
    unwinder: Unwinder,
    binaries: Binaries,
    images: FxHashMap<u32, Image>,
    places: Places,
    /// The numbers of processes that have ended.
    ended: Receiver<u32>,
}

impl Oracle {
    pub fn new(segment: &'static Segment, binaries: Binaries, places: Places, ended: Receiver<u32>) -> Self {
        let mut unwinder = Unwinder::default();
        let cut = "Stacks stop in code that lacks unwind data, or at a switch of stacks; assembly needs .cfi directives.";
        let unseen = "This is all the private writable memory of programs that dwell could not enter.";
        let fixed = [unwinder.marker(marker::TRUNCATED, cut), unwinder.marker(marker::UNSEEN, unseen)];
        assert_eq!(fixed.map(|id| id.index() as u32), [CUT_LOCATION, UNSEEN_LOCATION]);
        let mut oracle = Self { segment, unwinder, binaries, images: FxHashMap::default(), places, ended };
        oracle.announce();
        oracle
    }

    /// Answers questions until the recording is over.
    pub fn serve(mut self) {
        let (segment, mut spinner) = (self.segment, Spinner::default());
        system::mark_at_death(&segment.keeper);
        while !segment.finished.load(Relaxed) {
            segment.asking.take(LANES).for_each(|index| self.answer(&segment.lanes[index]));
            // The callers of a new address tend to be new too.
            if spinner.wait(|| !segment.asking.is_empty()) {
                continue;
            }
            self.ended.try_iter().for_each(|process| _ = self.images.remove(&process));
            segment.asleep.store(1, SeqCst);
            if segment.asking.is_empty() {
                system::sleep_on(&segment.asleep, 1, LONGEST_SLEEP);
            }
            segment.asleep.store(0, SeqCst);
        }
    }

    fn announce(&mut self) {
        if self.unwinder.has_new_places() {
            self.places
                .lock()
                .expect("nothing panics while it holds the places")
                .extend(self.unwinder.new_places());
        }
    }

    fn answer(&mut self, lane: &Lane) {
        let rule = self.look_up(lane).map_or(Rule::plain(CUT_LOCATION, Way::Nowhere), pack);
        self.announce();
        lane.answer.store(rule.0, Relaxed);
        if lane.waiting.swap(Lane::ANSWERED, SeqCst) == Lane::SLEEPING {
            system::wake(&lane.waiting);
        }
    }

    fn look_up(&mut self, lane: &Lane) -> Option<(LocationId, Compact)> {
        let (process, question) = (lane.process.load(Relaxed), lane.question.load(Relaxed));
        let (address, returned_to) = (question & !Lane::INTERRUPTED, question & Lane::INTERRUPTED == 0);
        let task = Task { pid: lane.pid.load(Relaxed), tid: lane.tid.load(Relaxed) };
        if !self.images.contains_key(&process) {
            // A worker that has given up root can no longer be looked at, but its parent could.
            let inherited = self.images.get(&lane.parent.load(Relaxed)).cloned();
            self.images.insert(process, inherited.unwrap_or_default());
        }
        let image = self.images.get_mut(&process)?;
        let unloads = lane.unloads.load(Relaxed);
        if std::mem::replace(&mut image.unloads, unloads) != unloads
            || !image.space.covers(address - u64::from(returned_to && address > 0))
        {
            Some(task.mappings())
                .filter(|all| !all.is_empty())
                .into_iter()
                .for_each(|all| image.space.replace_all(all));
        }
        let mut host = Files { task, binaries: &mut self.binaries };
        self.unwinder.compact(&mut image.space, &mut host, address, returned_to)
    }
}

fn pack((location, compact): (LocationId, Compact)) -> Rule {
    let location = location.index() as u32;
    match compact {
        Compact::Offset { from_base, bytes, saved_base } => {
            Rule::new(location, if from_base { Way::Base } else { Way::Stack }, bytes, saved_base)
        }
        Compact::Realigned(slot) => Rule::new(location, Way::Realigned, slot, 0),
        Compact::Signal => Rule::plain(location, Way::Signal),
        Compact::Root => Rule::plain(location, Way::Root),
        Compact::Unknown => Rule::plain(location, Way::Unknown),
    }
}

/// A process's files. Generated code gets no names, because the program keeps each rule for good.
struct Files<'a> {
    task: Task,
    binaries: &'a mut Binaries,
}

impl Host for Files<'_> {
    fn open(&mut self, mapping: &Mapping) -> Backing {
        self.binaries.open(self.task, mapping)
    }

    fn generated(&mut self, _: u64, _: bool) -> Option<Generated> {
        None
    }

    fn interpreted(&mut self, _: u64) -> Option<Arc<Methods>> {
        None
    }
}
