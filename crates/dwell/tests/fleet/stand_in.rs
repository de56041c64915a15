//! A stand-in for Pyroscope on the loopback interface, which refuses all that a default server would.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Instant, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use serde_json::Value;

use crate::{Stacks, proto};

const BURST_BYTES: f64 = (2 << 20) as f64;
const BYTES_A_SECOND: f64 = (4 << 20) as f64;

/// One profile that was accepted.
pub struct Received {
    /// As Pyroscope spells it: `name:sample:unit:period:unit`.
    pub kind: String,
    pub labels: BTreeMap<String, String>,
    pub profile: proto::Profile,
}

#[derive(Default)]
pub struct State {
    /// The headers of every request, with their names in lower case.
    pub heads: Vec<HashMap<String, String>>,
    pub received: Vec<Received>,
    /// The limits that were broken.
    pub violations: Vec<String>,
    /// While this is set, it is the answer: the status and headers, and the body.
    pub forced: Option<(String, String)>,
    /// Each id, and each series with its millisecond.
    seen: HashSet<String>,
    /// The bytes that the rate limit has yet to forget, and since when.
    debt: Option<(f64, Instant)>,
}

pub struct StandIn {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl StandIn {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::clone(&state) };
        std::thread::spawn(move || {
            listener.incoming().for_each(|stream| _ = serve(&stream.unwrap(), &state))
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn answer(&self, head: &str, body: &str) {
        self.state().forced = Some((head.to_owned(), body.to_owned()));
    }

    /// The sum of all that has arrived of one profile type.
    pub fn stacks(&self, kind: &str) -> Stacks {
        let (state, mut sum) = (self.state(), Stacks::new());
        assert_eq!(state.violations, [""; 0]);
        let rows = state.received.iter().filter(|it| it.kind == kind).flat_map(|it| it.profile.stacks());
        rows.for_each(|(stack, value)| *sum.entry(stack).or_default() += value);
        sum
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request = lines.next()?;
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let head: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; head.get("content-length")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let mut state = state.lock().unwrap();
    let (status, answer) = state.forced.clone().unwrap_or_else(|| {
        let is_push = request == "POST /push.v1.PusherService/Push HTTP/1.1"
            && head["content-type"] == "application/json";
        match require(is_push, "not a push").and_then(|()| state.accept(&body)) {
            Ok(()) => ("200 OK".into(), "{}".into()),
            Err(message) => {
                state.violations.push(message.clone());
                (
                    "400 Bad Request".into(),
                    serde_json::json!({"code": "invalid_argument", "message": message}).to_string(),
                )
            }
        }
    });
    state.heads.push(head);
    write!(
        stream,
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{answer}",
        answer.len()
    )
    .ok()
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|it| it == '_' || it.is_ascii_alphanumeric())
}

impl State {
    fn accept(&mut self, body: &[u8]) -> Result<(), String> {
        let request: Value = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        for series in request["series"].as_array().ok_or("no series")? {
            let pairs = series["labels"].as_array().ok_or("no labels")?;
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let labels: BTreeMap<_, _> =
                pairs.iter().map(|it| (text(&it["name"]), text(&it["value"]))).collect();
            require(labels.len() == pairs.len() && labels.len() <= 30, "repeated or too many labels")?;
            let fits = |(key, value): (&String, &String)| {
                is_identifier(key) && key.len() <= 1024 && value.len() <= 2048
            };
            require(labels.iter().all(fits), "a bad label")?;
            require(labels.get("__name__").is_some_and(|name| is_identifier(name)), "a bad name")?;
            require(labels.get("service_name").is_some_and(|name| !name.is_empty()), "no service")?;
            for sample in series["samples"].as_array().ok_or("no samples")? {
                let id = text(&sample["ID"]);
                require(
                    id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && self.seen.insert(id),
                    "a bad or repeated id",
                )?;
                self.accept_profile(&labels, &text(&sample["rawProfile"]))?;
            }
        }
        Ok(())
    }

    fn accept_profile(&mut self, labels: &BTreeMap<String, String>, encoded: &str) -> Result<(), String> {
        let (packed, mut bytes) =
            (BASE64_STANDARD.decode(encoded).map_err(|error| error.to_string())?, Vec::new());
        flate2::read::GzDecoder::new(&packed[..])
            .read_to_end(&mut bytes)
            .map_err(|error| error.to_string())?;
        let owed =
            self.debt.map_or(0.0, |(debt, since)| debt - since.elapsed().as_secs_f64() * BYTES_A_SECOND);
        let (debt, _) = *self.debt.insert((owed.max(0.0) + bytes.len() as f64, Instant::now()));
        require(debt <= BURST_BYTES, "over the rate limit")?;
        let profile = proto::Profile::decode(&bytes[..]).map_err(|error| error.to_string())?;
        require(profile.sample.len() <= 16_000, "too many samples")?;
        require(profile.sample.iter().all(|it| it.location_id.len() <= 1000), "too deep")?;
        require(profile.sample.iter().all(|it| it.label.is_empty()), "sample labels make series")?;
        require(profile.string_table.iter().all(|it| it.len() <= 65_535), "too long a name")?;
        let age = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 - profile.time_nanos / 1_000_000_000;
        require((-600..3600).contains(&age), "outside the ingestion window")?;
        let (&[sample], Some(period)) = (&profile.sample_type[..], profile.period_type) else {
            return Err("not one sample type and a period type".into());
        };
        let parts = [sample.kind, sample.unit, period.kind, period.unit].map(|index| profile.text(index));
        require(parts.iter().all(|part| is_identifier(part)), "a bad type")?;
        let kind = format!("{}:{}", labels["__name__"], parts.join(":"));
        let moment = format!("{kind} {labels:?} {}", profile.time_nanos / 1_000_000);
        require(self.seen.insert(moment), "a query would take it for a replica")?;
        self.received.push(Received { kind, labels: labels.clone(), profile });
        Ok(())
    }
}
