//! Reads a pprof profile.

use std::collections::BTreeMap;

use dwell_profile::{
    Activity, Process, ProcessId, Profile, Sample, StackId, State, StateId, Thread, ThreadId, Unit,
};
use rustc_hash::FxHashMap;

use super::message::Message;
use super::places::{Place, Places};
use super::wire::{Span, Value, label, profile, sample};
use super::{SAMPLES, ValueType, key};
use crate::limits::DEPTH;
use crate::{Draft, Error, Input, Result, Symbols};

/// A file is taken for pprof if it begins with this many of its fields.
const TELLING_FIELDS: usize = 2;

/// Whether a file that begins with these bytes is a pprof profile, which has no magic number.
pub fn recognise(head: &[u8]) -> bool {
    let mut rest = Span { bytes: head, offset: 0 };
    let fits = |_| match rest.field() {
        Ok(Some((profile::SAMPLE_TYPE..=profile::STRING | profile::PERIOD_TYPE, value))) => {
            matches!(value, Value::Bytes(_))
        }
        Ok(Some((field, value))) => {
            field == profile::COMMENT || (field <= profile::DOC_URL && matches!(value, Value::Number(_)))
        }
        Ok(None) | Err(_) => false,
    };
    // A blank line looks like the start of a field, but text has no such control characters.
    (0..TELLING_FIELDS).all(fits) && head.iter().any(|&byte| byte < b'\t')
}

/// Reads a pprof profile.
pub fn read(input: &mut Input, symbols: &mut dyn Symbols) -> Result<Profile> {
    let bytes = input.read_all()?;
    let message = Message::new(&bytes)?;
    let types = message.types.iter().map(|&span| message.value_type(span)).collect::<Result<Vec<_>>>()?;
    let (columns, signed) = columns(&message, &types)?;
    let mut draft = Draft::new(columns.iter().map(|&column| types[column].metric()))?;
    for column in signed {
        draft.note(format!(
            "{} is left out: it has negative values, as a difference does.",
            types[column].name
        ));
    }
    draft.profile.run.started = message.facts[profile::TIME].cast_signed().try_into().unwrap_or(0);
    draft.profile.run.duration = message.facts[profile::DURATION].cast_signed().try_into().unwrap_or(0);
    let counter = counter(&message, &types)?;
    let mut reader = Reader { places: Places::new(&message, symbols)?, owners: Owners::default(), draft };
    let (mut rest, mut parts, mut values) = (message.whole, Parts::default(), Vec::new());
    while let Some(span) = Message::next_sample(&mut rest)? {
        reader.take_apart(span, &mut parts)?;
        values.clear();
        values.extend(columns.iter().map(|&column| parts.values[column]));
        let (thread, state) = reader.owners.get(&parts.labels, &message, span, &mut reader.draft)?;
        let observations = counter.map_or(1, |(column, each)| parts.values[column].div_ceil(each));
        let observations = observations.try_into().unwrap_or(u32::MAX);
        let sample = Sample { stack: reader.stack(&parts.places), thread, state, time: 0, observations };
        reader.draft.push(sample, &values).map_err(|error| error.at(crate::Place::Byte(span.offset)))?;
    }
    Ok(reader.draft.finish())
}

/// The columns to keep with the default first, and those with negative values. It checks each sample's width.
fn columns(message: &Message, types: &[ValueType]) -> Result<(Vec<usize>, Vec<usize>)> {
    let (mut rest, mut negative) = (message.whole, vec![None; types.len()]);
    while let Some(span) = Message::next_sample(&mut rest)? {
        let (mut fields, mut count) = (span, 0);
        while let Some(field) = fields.field()? {
            let (sample::VALUE, values) = field else { continue };
            values.each(|value| {
                if let Some(first) = negative.get_mut(count).filter(|_| value.cast_signed() < 0) {
                    first.get_or_insert(span);
                }
                count += 1;
                Ok(())
            })?;
        }
        if count != types.len() {
            return Err(span.error(format!("a sample has {count} values for {} sample types", types.len())));
        }
    }
    let (mut kept, signed): (Vec<_>, _) = (0..types.len()).partition(|&column| negative[column].is_none());
    let Some(last) = kept.len().checked_sub(1) else {
        return Err(match negative.into_iter().flatten().next() {
            Some(span) => {
                span.error("a value is negative, as in a difference; give both profiles to `dwell diff`")
            }
            None => rest.error("there is no sample type"),
        });
    };
    let default = message.string(message.facts[profile::DEFAULT_TYPE], message.whole)?;
    let default = kept.iter().position(|&column| types[column].name == default).unwrap_or(last);
    kept[..=default].rotate_right(1);
    Ok((kept, signed))
}

/// The column that tells how often a stack was seen, and how much of it each time stands for.
fn counter(message: &Message, types: &[ValueType]) -> Result<Option<(usize, u64)>> {
    let is_count = |it: &ValueType| it.metric().unit == Unit::Count;
    if let Some(column) = types.iter().position(|it| [SAMPLES, "sample"].contains(&&*it.name) && is_count(it))
    {
        return Ok(Some((column, 1)));
    }
    let period_type = message.period_type.map(|span| message.value_type(span)).transpose()?;
    let period = message.facts[profile::PERIOD];
    let periodic = |it: &ValueType| {
        period_type.as_ref().is_some_and(|period| period.unit == it.unit) && (period > 1 || is_count(it))
    };
    Ok(types.iter().position(periodic).map(|column| (column, period.max(1))))
}

/// One sample. The vectors serve the next one too.
#[derive(Default)]
struct Parts {
    /// Innermost first.
    places: Vec<Place>,
    values: Vec<u64>,
    /// The string of the key, that of the value, and the number.
    labels: Vec<[u64; 3]>,
}

struct Reader<'a> {
    draft: Draft,
    places: Places<'a>,
    owners: Owners,
}

impl Reader<'_> {
    fn take_apart(&mut self, span: Span, parts: &mut Parts) -> Result<()> {
        let Parts { places, values, labels } = parts;
        places.clear();
        values.clear();
        labels.clear();
        let mut rest = span;
        while let Some(field) = rest.field()? {
            match field {
                (sample::LOCATION, ids) => ids.each(|id| {
                    if places.len() == DEPTH {
                        return Err(Error::too_deep().at(crate::Place::Byte(span.offset)));
                    }
                    self.places.get(id, span, &mut self.draft).map(|place| places.push(place))
                })?,
                (sample::VALUE, numbers) => numbers.each(|value| {
                    values.push(value);
                    Ok(())
                })?,
                (sample::LABEL, Value::Bytes(label)) => {
                    let fields = label.numbers::<4>()?;
                    labels.push([label::KEY, label::TEXT, label::NUMBER].map(|field| fields[field]));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A frame to drop takes all that it called with it, but never the whole stack.
    fn stack(&mut self, places: &[Place]) -> StackId {
        let may_drop = places.iter().rposition(|place| place.pruned.is_none()).unwrap_or(0);
        let is_cut = |&at: &usize| places[at].pruned.is_some_and(|outer| at < may_drop || outer.is_some());
        let cut = (0..places.len()).rev().find(is_cut);
        let kept = places[cut.map_or(0, |cut| cut + 1)..].iter().rev().map(|place| place.whole);
        self.draft.stack_of(kept.chain(cut.and_then(|cut| places[cut].pruned?)))
    }
}

/// The threads and states that labels stand for. Other labels with a text become those of a process.
#[derive(Default)]
struct Owners {
    by_labels: FxHashMap<Vec<[u64; 3]>, (ThreadId, StateId)>,
    processes: FxHashMap<(u32, String, BTreeMap<String, String>), ProcessId>,
    threads: FxHashMap<(ProcessId, u32, String), ThreadId>,
}

impl Owners {
    fn get(
        &mut self,
        labels: &[[u64; 3]],
        message: &Message,
        span: Span,
        draft: &mut Draft,
    ) -> Result<(ThreadId, StateId)> {
        if let Some(&owner) = self.by_labels.get(labels) {
            return Ok(owner);
        }
        let (mut pid, mut tid, mut program, mut name, mut state, mut others) = Default::default();
        for &[key, text, number] in labels {
            let (key, text) = (message.string(key, span)?, message.string(text, span)?.into_owned());
            let id = if text.is_empty() { number.try_into().ok() } else { text.parse::<u32>().ok() };
            match (&*key, id) {
                (key::PID, Some(id)) => pid = id,
                (key::TID, Some(id)) => tid = id,
                (key::PROCESS, _) => program = text,
                (key::THREAD | "thread_name" | "thread name", _) => name = text,
                (key::STATE, _) if let Some(known) = state_named(&text) => state = known,
                _ if text.is_empty() => {}
                _ => _ = BTreeMap::insert(&mut others, key.into_owned(), text),
            }
        }
        let profile = &mut draft.profile;
        let process =
            *self.processes.entry((pid, program, others)).or_insert_with_key(|(_, name, labels)| {
                profile.processes.push(Process {
                    pid,
                    name: name.clone(),
                    labels: Vec::from_iter(labels.clone()),
                })
            });
        let thread = self.threads.entry((process, tid, name));
        let thread = *thread.or_insert_with_key(|(.., name)| {
            profile.threads.push(Thread { process, tid, name: name.clone() })
        });
        let owner = (thread, draft.state(state));
        self.by_labels.insert(labels.to_vec(), owner);
        Ok(owner)
    }
}

/// The inverse of a state's `Display`.
fn state_named(text: &str) -> Option<State> {
    let (name, call) =
        text.split_once(" in ").map_or((text, None), |(name, call)| (name, Some(call.to_owned())));
    let mut activities = [Activity::Running, Activity::Runnable, Activity::Waiting].into_iter();
    Some(State { activity: activities.find(|activity| activity.name() == name)?, call })
}
