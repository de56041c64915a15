//! The findings of `dwell doctor`.

/// Whether one thing works on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// The heading that it stands under.
    pub group: &'static str,
    /// What was tried.
    pub name: String,
    /// What was found, or else the cause and the step that would unlock it.
    pub outcome: Result<String, String>,
}
