//! Sends a profile while it is recorded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dwell_profile::{Profile, Samples};

use crate::queue::Queue;
use crate::request::Period;
use crate::window::Window;
use crate::{Delivery, Error, Naming, Server, now};

/// The requests that may wait through an outage.
const QUEUE_BYTES: usize = 32 << 20;
/// How long the end of a recording waits for a server that takes nothing.
const PATIENCE: Duration = Duration::from_secs(3);

/// Sums samples as they come, and sends the sums at intervals. It never waits for the server.
pub struct Live {
    /// Until the thread that sends has started. A recorder must set up its signals before any thread exists.
    server: Option<Server>,
    naming: Naming,
    interval: Duration,
    say: fn(&str),
    queue: Arc<Queue>,
    window: Window,
    opened: Instant,
}

impl Live {
    /// Checks the labels. `say` hears when sending starts to fail, and when it works again.
    pub fn new(server: Server, naming: Naming, interval: Duration, say: fn(&str)) -> Result<Self, Error> {
        naming.check()?;
        let (queue, window, opened) = (Queue::new(QUEUE_BYTES), Window::default(), Instant::now());
        Ok(Self { server: Some(server), naming, interval, say, queue, window, opened })
    }

    /// Takes the samples since the last call. `profile` has the tables that they refer to.
    pub fn add(&mut self, profile: &Profile, samples: &Samples) {
        let metrics: Vec<_> = profile.metrics.ids().collect();
        (0..samples.len()).for_each(|index| self.window.add(profile, samples, index, &metrics));
        if self.opened.elapsed() >= self.interval {
            self.flush(profile);
        }
    }

    /// Sends the rest, and waits for as long as the server takes requests.
    pub fn finish(&mut self, profile: &Profile) -> Delivery {
        self.flush(profile);
        self.queue.close(PATIENCE)
    }

    fn flush(&mut self, profile: &Profile) {
        let length = std::mem::replace(&mut self.opened, Instant::now()).elapsed().as_nanos() as u64;
        let period = Period { start: now().saturating_sub(length), length };
        match std::mem::take(&mut self.window).into_requests(profile, &self.naming, period) {
            Ok(requests) => requests.into_iter().for_each(|request| self.queue.add(request)),
            Err(error) => self.queue.lose(error.to_string()),
        }
        if let Some(server) = self.server.take() {
            let (queue, say) = (self.queue.clone(), self.say);
            let thread = std::thread::Builder::new().name("dwell-push".into());
            if let Err(error) = thread.spawn(move || queue.send_all(&server, say)) {
                self.queue.lose(format!("no thread could be started: {error}"));
            }
        }
    }
}
