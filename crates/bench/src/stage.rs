//! Keeps in force the setup of the job that is about to run.
//!
//! Jobs take turns, and one's setup may undo another's, as when each builds the same file with other flags. So
//! where the next job's setup differs from the last one's, that is cleaned up and this one runs again.

use crate::launcher::Launcher;
use crate::{Error, Invocation, Job};

/// What has been set up, and not yet cleaned up.
#[derive(Default)]
pub struct Stage<'a> {
    setup: Option<&'a Invocation>,
    cleanups: Vec<&'a Invocation>,
}

impl<'a> Stage<'a> {
    /// Makes the stage ready for this job.
    pub fn set(&mut self, job: &'a Job) -> Result<(), Error> {
        let is_other = self.setup != job.setup.as_ref();
        if is_other {
            self.clear()?;
        }
        // Before the setup, which can fail with half of its work done.
        if let Some(cleanup) = job.cleanup.as_ref().filter(|cleanup| !self.cleanups.contains(cleanup)) {
            self.cleanups.push(cleanup);
        }
        self.setup = job.setup.as_ref();
        self.setup.filter(|_| is_other).map_or(Ok(()), run)
    }

    /// Runs every cleanup that is due, and returns the first failure.
    pub fn clear(&mut self) -> Result<(), Error> {
        self.setup = None;
        self.cleanups.drain(..).map(run).collect::<Vec<_>>().into_iter().collect()
    }
}

/// Has a launcher of its own, since Ctrl-C ends the one that measures.
fn run(command: &Invocation) -> Result<(), Error> {
    let mut launcher = Launcher::start([command].into_iter())?;
    let reply = launcher.run(command)?;
    launcher.require_success(command, reply)
}
