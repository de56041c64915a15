//! Sends a finished profile.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use dwell_profile::{MetricId, Profile};

use crate::request::{Period, Request};
use crate::window::Window;
use crate::{Error, Failure, Naming, Server, limits, now};

/// A long recording is sent in stretches of this many nanoseconds, so that it has a course over time.
const STRETCH: u64 = 10_000_000_000;
/// The pauses between them add up to 3 to 6 seconds.
const ATTEMPTS: u32 = 5;

/// Which time a profile is filed under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dating {
    /// When it was recorded, if it says.
    Recorded,
    /// The present.
    Now,
}

/// Sends these metrics of a profile, and returns the number of requests. What can be refused without
/// asking the server is refused before the first.
pub fn push(
    profile: &Profile,
    metrics: &[MetricId],
    naming: &Naming,
    dating: Dating,
    server: &Server,
) -> Result<usize, Error> {
    let (run, dated) = (&profile.run, dating == Dating::Recorded && profile.run.started != 0);
    let stretch = if dated && run.timed { STRETCH } else { u64::MAX };
    let mut windows = BTreeMap::<u64, Window>::new();
    for (index, sample) in profile.samples.iter().enumerate() {
        windows.entry(sample.time / stretch * stretch).or_default().add(
            profile,
            &profile.samples,
            index,
            metrics,
        );
    }
    let mut requests = Vec::new();
    for (offset, window) in windows {
        let start = if dated { checked(run.started.saturating_add(offset))? } else { now() };
        let length = run.duration.saturating_sub(offset).min(stretch);
        requests.extend(window.into_requests(profile, naming, Period { start, length })?);
    }
    if requests.is_empty() {
        return Err(Error::Empty);
    }
    for (sent, request) in requests.iter().enumerate() {
        deliver(request, server).map_err(|failure| Error::Undelivered { failure, sent })?;
        sleep(request.spacing);
    }
    Ok(requests.len())
}

fn checked(start: u64) -> Result<u64, Error> {
    let (time, now) = (Duration::from_nanos(start), Duration::from_nanos(now()));
    if time + limits::AGE < now || time > now + limits::LEAD {
        return Err(Error::Dated(humantime::format_rfc3339_seconds(UNIX_EPOCH + time).to_string()));
    }
    Ok(start)
}

fn deliver(request: &Request, server: &Server) -> Result<(), Failure> {
    for failures in 0..ATTEMPTS - 1 {
        let Err(failure) = server.send(request) else { return Ok(()) };
        sleep(failure.pause(failures).ok_or(failure)?);
    }
    server.send(request)
}
