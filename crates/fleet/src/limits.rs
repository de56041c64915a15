//! What a Pyroscope server accepts by default. Each names the server's flag that sets it.

use std::time::Duration;

/// Uncompressed bytes in one request: half of `distributor.ingestion-burst-size-mb`.
pub const REQUEST_BYTES: usize = 1 << 20;
/// Uncompressed bytes a second: three quarters of `distributor.ingestion-rate-limit-mb`.
pub const BYTES_A_SECOND: usize = 3 << 20;
/// `validation.max-profile-stacktrace-samples`.
pub const SAMPLES: usize = 16_000;
/// `validation.max-profile-stacktrace-depth`. The server would drop the innermost frames.
pub const DEPTH: usize = 1000;
/// `validation.max-profile-symbol-value-length`. The server would drop the start of a name.
pub const NAME_BYTES: usize = 65_535;
/// `validation.max-label-names-per-series`.
pub const LABELS: usize = 30;
/// `validation.max-length-label-name`.
pub const LABEL_KEY_BYTES: usize = 1024;
/// `validation.max-length-label-value`.
pub const LABEL_VALUE_BYTES: usize = 2048;
/// `validation.reject-older-than`, less a minute for the sending.
pub const AGE: Duration = Duration::from_secs(59 * 60);
/// `validation.reject-newer-than`.
pub const LEAD: Duration = Duration::from_secs(10 * 60);
