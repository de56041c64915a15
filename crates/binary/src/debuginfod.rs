//! Downloads debug files by build-id, from the servers that the user names in `DEBUGINFOD_URLS`.
//!
//! The cache has the layout of elfutils' client, so gdb and dwell share downloads.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use crate::Binary;
use crate::debug_files::hex;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// A whole download may take this many times as long as the first answer.
const DOWNLOAD_TIMEOUTS: u32 = 30;
/// An empty file in the cache says that no server had it. That is believed for this long.
const MISS_LIFETIME: Duration = Duration::from_secs(600);
const PROGRESS_GAP: Duration = Duration::from_secs(2);

/// A client for debuginfod servers.
#[derive(Clone, Debug)]
pub struct Debuginfod {
    servers: Vec<String>,
    cache: PathBuf,
    agent: ureq::Agent,
    /// Tells the user of progress and failures.
    say: fn(&str),
}

impl Debuginfod {
    /// The client that the environment asks for, if it does.
    pub fn from_environment(say: fn(&str)) -> Option<Self> {
        let servers: Vec<_> = env::var("DEBUGINFOD_URLS")
            .ok()?
            .split_whitespace()
            .filter(|it| it.contains("://"))
            .map(str::to_owned)
            .collect();
        let under = |variable, rest| {
            env::var_os(variable).filter(|it| !it.is_empty()).map(|base| Path::new(&base).join(rest))
        };
        let cache = under("DEBUGINFOD_CACHE_PATH", "")
            .or(under("XDG_CACHE_HOME", "debuginfod_client"))
            .or(under("HOME", ".cache/debuginfod_client"))?;
        let seconds = env::var("DEBUGINFOD_TIMEOUT")
            .ok()
            .and_then(|seconds| seconds.parse::<u32>().ok())
            .filter(|&it| it > 0);
        let timeout = seconds.map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
        let limits =
            ureq::Agent::config_builder().timeout_resolve(Some(timeout)).timeout_connect(Some(timeout));
        let agent = limits
            .timeout_recv_response(Some(timeout))
            .timeout_recv_body(Some(timeout * DOWNLOAD_TIMEOUTS))
            .build()
            .into();
        (!servers.is_empty()).then_some(Self { servers, cache, agent, say })
    }

    /// How many servers are named.
    pub fn server_count(&self) -> usize {
        self.servers.len()
    }

    /// The binary with its debug file, if it had none and the cache or a server does.
    pub fn complete(&mut self, binary: &Binary) -> Option<Binary> {
        let id = hex(binary.elf.build_id());
        if id.is_empty() || binary.has_debug_data() {
            return None;
        }
        let path = self.cache.join(&id).join("debuginfo");
        let recent = |file: &fs::Metadata| {
            file.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age < MISS_LIFETIME))
        };
        if !path.metadata().is_ok_and(|file| file.len() > 0 || recent(&file)) {
            self.fetch(binary, &id, &path);
        }
        binary.with_debug_file(&path)
    }

    fn fetch(&mut self, binary: &Binary, id: &str, path: &Path) {
        let mut missing = false;
        for server in self.servers.clone() {
            match self.download(
                &format!("{}/buildid/{id}/debuginfo", server.trim_end_matches('/')),
                binary,
                path,
            ) {
                Ok(()) => return,
                Err(ureq::Error::StatusCode(404)) => missing = true,
                Err(error) => {
                    // The address may hold a password.
                    let host = server.rsplit(['@']).next().unwrap_or_default();
                    (self.say)(&format!("giving up on the debuginfod server {host}: {error}"));
                    self.servers.retain(|other| *other != server);
                }
            }
        }
        if missing {
            _ = fs::create_dir_all(self.cache.join(id)).and_then(|()| fs::write(path, ""));
        }
    }

    fn download(&self, url: &str, binary: &Binary, path: &Path) -> Result<(), ureq::Error> {
        let mut body = self.agent.get(url).call()?.into_body().into_reader();
        (self.say)(&format!("downloading debug data for {}", binary.name()));
        let folder = path.parent().unwrap_or(&self.cache);
        fs::create_dir_all(folder)?;
        let (mut file, mut buffer) = (tempfile::NamedTempFile::new_in(folder)?, vec![0; 1 << 16]);
        let (mut total, mut told) = (0, Instant::now());
        while let length @ 1.. = body.read(&mut buffer)? {
            file.write_all(&buffer[..length])?;
            total += length;
            if told.elapsed() >= PROGRESS_GAP {
                (self.say)(&format!(
                    "downloading debug data for {}: {} MiB so far",
                    binary.name(),
                    total >> 20
                ));
                told = Instant::now();
            }
        }
        if binary.with_debug_file(file.path()).is_none() {
            return Err(std::io::Error::other("it sent a file of another build").into());
        }
        Ok(file.persist(path).map(drop).map_err(|failure| failure.error)?)
    }
}
