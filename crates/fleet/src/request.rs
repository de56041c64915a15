//! The body of a call to `push.v1.PusherService/Push`, in the JSON form of the Connect protocol.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use dwell_formats::pprof::{self, Bounds, Encoder, Header};
use dwell_profile::{Profile, StackId};
use serde_json::json;

use crate::limits;
use crate::series::{Kind, Labels};

/// A query takes profiles of one series and millisecond for replicas of each other, and keeps one.
const PIECE_GAP: u64 = 1_000_000;

/// A stretch of time in nanoseconds.
#[derive(Clone, Copy)]
pub struct Period {
    /// Since 1970.
    pub start: u64,
    pub length: u64,
}

/// One profile of one series. Another attempt sends the same bytes, so the server can tell a repeat.
pub struct Request {
    pub body: Vec<u8>,
    /// The profile's date, in nanoseconds since 1970.
    pub time: u64,
    /// How long to wait after it, so as to keep to the rate that the server allows.
    pub spacing: Duration,
}

/// Encodes the rows in as many requests as the limits call for.
pub fn split(
    profile: &Profile,
    labels: &Labels,
    kind: &Kind,
    rows: &[(StackId, u64)],
    period: Period,
) -> Vec<Request> {
    let mut requests = Vec::new();
    let mut pieces: Vec<_> = rows.chunks(limits::SAMPLES).map(|rows| (rows, limits::NAME_BYTES)).collect();
    while let Some((rows, name_bytes)) = pieces.pop() {
        let mut encoder = Encoder::new(profile, Bounds { depth: limits::DEPTH, name_bytes });
        rows.iter().for_each(|&(stack, value)| encoder.sample(stack, &[value], &pprof::Labels::default()));
        let time = period.start + requests.len() as u64 * PIECE_GAP;
        let message = encoder.finish(&Header {
            types: vec![kind.sample.clone()],
            period_type: Some(kind.period.clone()),
            time,
            duration: period.length,
            ..Header::default()
        });
        let too_large = message.len() > limits::REQUEST_BYTES;
        if too_large && rows.len() > 1 {
            pieces.extend(rows.chunks(rows.len().div_ceil(2)).map(|half| (half, name_bytes)));
        } else if too_large && name_bytes > Bounds::SHORTEST_NAME {
            pieces.push((rows, name_bytes / 2));
        } else {
            let spacing = Duration::from_secs_f64(message.len() as f64 / limits::BYTES_A_SECOND as f64);
            requests.push(Request { body: body(labels, kind, &message), time, spacing });
        }
    }
    requests
}

fn body(labels: &Labels, kind: &Kind, message: &[u8]) -> Vec<u8> {
    let pairs = kind.labels().chain(labels.iter().map(|(key, value)| (&**key, &**value)));
    let pairs: Vec<_> = pairs.map(|(name, value)| json!({"name": name, "value": value})).collect();
    let sample = json!({"ID": uuid(), "rawProfile": BASE64_STANDARD.encode(pprof::compress(message))});
    json!({"series": [{"labels": pairs, "samples": [sample]}]}).to_string().into_bytes()
}

/// A random UUID, which has the digit 4 for its version and one from 8 to b for its variant.
fn uuid() -> String {
    let digits = |count| (0..count).map(|_| fastrand::digit(16)).collect::<String>();
    format!(
        "{}-{}-4{}-{:x}{}-{}",
        digits(8),
        digits(4),
        digits(3),
        fastrand::u8(8..12),
        digits(3),
        digits(12)
    )
}
