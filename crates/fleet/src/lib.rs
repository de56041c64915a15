//! Sends profiles to Pyroscope.
