//! What Pyroscope calls a profile: the labels of its series, and the type of its values.

use std::collections::BTreeMap;

use dwell_formats::pprof::ValueType;
use dwell_profile::{Metric, ProcessId, Profile, Unit};

use crate::{Error, limits};

const SERVICE: &str = "service_name";
/// The labels that a metric adds.
const METRIC_LABELS: usize = 2;

/// Valid labels, by key.
pub type Labels = BTreeMap<String, String>;

/// What the user calls the data.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    /// The service, if not the label `service_name` or else the name of the first program.
    pub service: Option<String>,
    /// Labels to add, which replace a profile's own of the same key.
    pub labels: Vec<(String, String)>,
}

impl Naming {
    /// Checks what can be checked before there is a profile, which will add its host.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.complete(vec![("host".to_owned(), "host".to_owned())], "service").map(drop)
    }

    /// The labels of a process's series.
    pub(crate) fn labels_of(&self, profile: &Profile, process: ProcessId) -> Result<Labels, Error> {
        let programs = profile.processes.iter().map(|process| &*process.name);
        let mut names = programs.chain(profile.modules.iter().map(|module| module.name()));
        self.complete(
            profile.labels_with_host(process),
            names.find(|name| !name.is_empty()).unwrap_or("unknown"),
        )
    }

    fn complete(&self, own: Vec<(String, String)>, program: &str) -> Result<Labels, Error> {
        let service = self.service.iter().map(|service| (SERVICE.to_owned(), service.clone()));
        let given: Labels = own.into_iter().chain(self.labels.iter().cloned()).chain(service).collect();
        let mut labels = Labels::new();
        // To Pyroscope an empty value means no label.
        for (key, value) in given.into_iter().filter(|(_, value)| !value.is_empty()) {
            let name = identifier(&key);
            let fault = if name.starts_with("__") {
                "keys that begin with two underscores are its own".to_owned()
            } else if name.len() > limits::LABEL_KEY_BYTES || value.len() > limits::LABEL_VALUE_BYTES {
                format!(
                    "a key has at most {} bytes and a value {}",
                    limits::LABEL_KEY_BYTES,
                    limits::LABEL_VALUE_BYTES
                )
            } else if labels.insert(name.clone(), value).is_some() {
                format!("it and another are both sent as {name}")
            } else {
                continue;
            };
            return Err(Error::Labels(format!("the label {key:.40}: {fault}")));
        }
        labels.entry(SERVICE.to_owned()).or_insert_with(|| program.to_owned());
        let (count, most) = (labels.len(), limits::LABELS - METRIC_LABELS);
        if count > most {
            return Err(Error::Labels(format!("{count} labels, counting host and {SERVICE}; {most} fit")));
        }
        Ok(labels)
    }
}

/// A metric as the parts of a Pyroscope profile type, `name:sample:unit:period:unit`.
pub struct Kind {
    name: String,
    pub sample: ValueType,
    pub period: ValueType,
}

impl Kind {
    /// CPU time and allocations get the names that Pyroscope's own agents use, which Grafana knows.
    pub fn of(metric: &Metric) -> Self {
        let own = identifier(&metric.name);
        let unit = identifier(ValueType::of(metric).unit.as_str());
        let value = |name: &str, unit: &str| ValueType { name: name.to_owned(), unit: unit.to_owned() };
        let memory = |sample| ("memory", sample, value("space", "bytes"));
        let (name, sample, period) = match (&*own, &metric.unit) {
            (Metric::CPU, Unit::Nanoseconds) => ("process_cpu", &*own, value(&own, &unit)),
            ("alloc_bytes" | "alloc_space", Unit::Bytes) => memory("alloc_space"),
            ("alloc_count" | "alloc_objects", Unit::Count) => memory("alloc_objects"),
            ("inuse_space" | "inuse_objects" | "peak_bytes" | "leaked_bytes" | "temporary_count", _) => {
                memory(&own)
            }
            _ => (&*own, &*own, value(&own, &unit)),
        };
        Self { name: name.to_owned(), sample: value(sample, &unit), period }
    }

    /// The labels that it adds to a series.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        // Without this the server takes allocations for running totals, and drops the first profile.
        let standalone = (self.name == "memory").then_some(("__delta__", "false"));
        [("__name__", &*self.name)].into_iter().chain(standalone)
    }
}

/// A name of the form `[A-Za-z_][A-Za-z0-9_]*`.
fn identifier(name: &str) -> String {
    let lead = name.chars().next().is_none_or(|first| first.is_ascii_digit()).then_some('_');
    lead.into_iter().chain(name.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' })).collect()
}
