//! The outcome of a profile-guided build.
