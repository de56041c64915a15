//! The requests that wait for the server, and the thread that sends them.
//!
//! Adding never blocks. Through an outage the oldest requests make room for new ones.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::request::Request;
use crate::{Failure, Server, limits, now};

/// Once the recording is over, failed requests are tried again this soon.
const CLOSING_PAUSE: Duration = Duration::from_millis(500);

/// What became of a recording's requests.
#[derive(Clone, Debug, Default)]
pub struct Delivery {
    /// How many arrived.
    pub sent: usize,
    /// How many were refused, pushed out of the queue, or left in it.
    pub lost: usize,
    /// What went wrong last.
    pub cause: Option<String>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Request>,
    bytes: usize,
    /// The sender holds one more.
    busy: bool,
    closing: bool,
    delivery: Delivery,
}

impl State {
    fn pop(&mut self) -> Option<Request> {
        self.waiting.pop_front().inspect(|request| self.bytes -= request.body.len())
    }
}

pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    capacity: usize,
}

impl Queue {
    /// A queue for `capacity` bytes.
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), changed: Condvar::new(), capacity })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, request: Request) {
        let mut state = self.lock();
        while state.bytes + request.body.len() > self.capacity && state.pop().is_some() {
            state.delivery.lost += 1;
        }
        state.bytes += request.body.len();
        state.waiting.push_back(request);
        self.changed.notify_all();
    }

    /// Counts a request that could not even be made.
    pub fn lose(&self, cause: String) {
        let delivery = &mut self.lock().delivery;
        (delivery.lost, delivery.cause) = (delivery.lost + 1, Some(cause));
    }

    /// Waits until all is sent, or until nothing has arrived for `patience`.
    pub fn close(&self, patience: Duration) -> Delivery {
        let mut state = self.lock();
        state.closing = true;
        self.changed.notify_all();
        let left = |state: &State| state.waiting.len() + usize::from(state.busy);
        loop {
            let sent = state.delivery.sent;
            let stalled = |state: &mut State| left(state) > 0 && state.delivery.sent == sent;
            let waited = self.changed.wait_timeout_while(state, patience, stalled);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if left(&state) == 0 || state.delivery.sent == sent {
                return Delivery { lost: state.delivery.lost + left(&state), ..state.delivery.clone() };
            }
        }
    }

    /// Sends until the queue is closed and empty. `say` hears when sending starts to fail, and to work.
    pub fn send_all(&self, server: &Server, say: fn(&str)) {
        let mut failing = false;
        while let Some(request) = self.next() {
            let arrived = self.deliver(&request, server, |failure| {
                if !std::mem::replace(&mut failing, true) {
                    say(&format!("{failure}; the recording goes on"));
                }
            });
            if arrived && std::mem::take(&mut failing) {
                say(&format!("{} takes profiles again", server.url()));
            }
            let mut state = self.lock();
            state.busy = false;
            *(if arrived { &mut state.delivery.sent } else { &mut state.delivery.lost }) += 1;
            drop(state);
            self.changed.notify_all();
            std::thread::sleep(request.spacing);
        }
    }

    fn next(&self) -> Option<Request> {
        let idle = |state: &mut State| state.waiting.is_empty() && !state.closing;
        let mut state = self.changed.wait_while(self.lock(), idle).unwrap_or_else(PoisonError::into_inner);
        state.pop().inspect(|_| state.busy = true)
    }

    /// Tries until the request arrives, is refused, or is too old for the server.
    fn deliver(&self, request: &Request, server: &Server, mut report: impl FnMut(&Failure)) -> bool {
        let is_fresh = |_: &u32| Duration::from_nanos(now().saturating_sub(request.time)) < limits::AGE;
        for failures in (0..).take_while(is_fresh) {
            let Err(failure) = server.send(request) else { return true };
            report(&failure);
            let mut state = self.lock();
            state.delivery.cause = Some(failure.to_string());
            let Some(pause) = failure.pause(failures) else { break };
            let was_closing = state.closing;
            let pause = if was_closing { CLOSING_PAUSE } else { pause };
            drop(self.changed.wait_timeout_while(state, pause, |state| state.closing == was_closing));
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_keeps_the_newest_and_counts_the_rest() {
        let queue = Queue::new(1000);
        (0..50).for_each(|time| queue.add(Request { body: vec![0; 300], time, spacing: Duration::ZERO }));
        assert_eq!(queue.lock().waiting.iter().map(|request| request.time).collect::<Vec<_>>(), [47, 48, 49]);
        assert_eq!(queue.lock().delivery.lost, 47);
        assert_eq!(queue.close(Duration::ZERO).lost, 50);
    }
}
