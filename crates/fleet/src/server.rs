//! One Pyroscope server: its address, one attempt at a request, and how long to wait before the next.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use ureq::http::{HeaderMap, Response, StatusCode, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body};

use crate::access::{PLAIN_VARIABLE, ROOTS_VARIABLE};
use crate::request::Request;
use crate::{Access, Error, TOKEN_VARIABLE};

const PUSH_PATH: &str = "/push.v1.PusherService/Push";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: u64 = 1 << 20;
const MAX_MESSAGE_CHARS: usize = 300;

/// Where profiles go. Making one opens no connection.
pub struct Server {
    /// The URL as given, which holds no credentials.
    base: String,
    access: Access,
    headers: HeaderMap,
    agent: Agent,
}

/// Why one attempt failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub(crate) message: String,
    /// The least time to wait, or none if another attempt would fail too.
    retry_after: Option<Duration>,
}

impl Failure {
    /// How long to wait after this many earlier failures in a row, or none to give up.
    pub(crate) fn pause(&self, failures: u32) -> Option<Duration> {
        // The hosts of a fleet must not all come back at the same moment.
        let backoff = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_PAUSE);
        Some(backoff.mul_f64(0.5 + fastrand::f64() / 2.0).max(self.retry_after?.min(LONGEST_PAUSE)))
    }
}

impl Server {
    /// Checks the URL and the credentials. An error never repeats a URL, which may hold a secret.
    pub fn new(url: &str, access: Access) -> Result<Self, Error> {
        let refuse = |why: String| Err(Error::Settings(why));
        if url.contains(['@', '?', '#']) {
            return refuse(format!("the URL must hold no user, password or query; set {TOKEN_VARIABLE}"));
        }
        let parsed = url.parse::<Uri>().ok();
        let parts = parsed.as_ref().and_then(|uri| uri.scheme_str().zip(uri.host()));
        let Some((scheme @ ("http" | "https"), host)) = parts else {
            return refuse("the URL must look like http://HOST:4040 or https://HOST".to_owned());
        };
        if access.token.is_some() && scheme == "http" && !is_loopback(host) && !access.plain_http {
            return refuse(format!(
                "{TOKEN_VARIABLE} would reach {host} unencrypted; use https, or set {PLAIN_VARIABLE}=1"
            ));
        }
        let mut config = Agent::config_builder()
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REQUEST_TIMEOUT))
            .user_agent(concat!("dwell/", env!("CARGO_PKG_VERSION")));
        if is_loopback(host) {
            config = config.proxy(None);
        }
        if let Some(path) = access.roots.as_ref().filter(|_| scheme == "https") {
            config = config.tls_config(TlsConfig::builder().root_certs(roots(path)?).build());
        }
        let base = url.trim_end_matches('/').trim_end_matches(PUSH_PATH).to_owned();
        Ok(Self { base, headers: access.headers()?, access, agent: config.build().into() })
    }

    /// The URL, for messages.
    pub fn url(&self) -> &str {
        &self.base
    }

    pub(crate) fn send(&self, request: &Request) -> Result<(), Failure> {
        let post = self.agent.post(format!("{}{PUSH_PATH}", self.base)).content_type("application/json");
        let post = self.headers.iter().fold(post, |post, (name, value)| post.header(name, value));
        match post.send(&request.body) {
            Ok(response) => self.judge(response),
            Err(error) => {
                let cause = self.access.redact(&error.to_string());
                let message =
                    format!("{} cannot be reached: {}", self.base, cause.trim_start_matches("io: "));
                Err(Failure { message, retry_after: Some(Duration::ZERO) })
            }
        }
    }

    fn judge(&self, mut response: Response<Body>) -> Result<(), Failure> {
        let (status, is_page) = (response.status(), response.body().mime_type() == Some("text/html"));
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let body =
            response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().unwrap_or_default();
        let detail = match status {
            _ if status.is_success() && !is_page => return Ok(()),
            _ if status.is_success() => ", with a web page; give the URL of Pyroscope, not of Grafana".into(),
            _ if status.is_redirection() => "; redirects are not followed, so give the final URL".into(),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                format!("{}; check {TOKEN_VARIABLE}", self.quote(&body, is_page))
            }
            _ => self.quote(&body, is_page),
        };
        let passes = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        Err(Failure {
            message: format!("{} answered {status}{detail}", self.base),
            retry_after: passes.then(|| Duration::from_secs(asked.unwrap_or(0))),
        })
    }

    /// The server's own explanation, which Pyroscope gives as `{"code":…,"message":…}`.
    fn quote(&self, body: &[u8], is_page: bool) -> String {
        let text = match serde_json::from_slice::<serde_json::Value>(body) {
            Ok(answer) => answer["message"].as_str().unwrap_or_default().to_owned(),
            Err(_) => String::from_utf8_lossy(body).into_owned(),
        };
        let text: String = self.access.redact(&text).trim().chars().take(MAX_MESSAGE_CHARS).collect();
        if text.is_empty() || is_page { String::new() } else { format!(": {text}") }
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn roots(path: &Path) -> Result<RootCerts, Error> {
    let pem = std::fs::read(path).map_err(|error| {
        Error::Settings(format!("cannot read {}, which {ROOTS_VARIABLE} names: {error}", path.display()))
    })?;
    let certificates = parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    Ok(certificates.into())
}
