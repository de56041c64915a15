//! The summary of a heap profile.
