//! The credentials. They come from the environment, and go nowhere but into one header.

use std::env;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::Error;

/// The variable that holds the token or password.
pub const TOKEN_VARIABLE: &str = "DWELL_PUSH_TOKEN";
const USER_VARIABLE: &str = "DWELL_PUSH_USER";
const TENANT_VARIABLE: &str = "DWELL_PUSH_TENANT";
pub(crate) const PLAIN_VARIABLE: &str = "DWELL_PUSH_PLAIN_HTTP";
pub(crate) const ROOTS_VARIABLE: &str = "SSL_CERT_FILE";

const TENANT_HEADER: HeaderName = HeaderName::from_static("x-scope-orgid");

/// How to be let in. It has no `Debug`, so that it cannot end up in a message.
#[derive(Default)]
pub struct Access {
    /// A bearer token, or with a user the password.
    pub token: Option<String>,
    /// The user of basic authentication.
    pub user: Option<String>,
    /// The tenant of a server that has several.
    pub tenant: Option<String>,
    /// The token may cross a network unencrypted.
    pub plain_http: bool,
    /// The certificates to trust instead of the public ones.
    pub roots: Option<PathBuf>,
}

impl Access {
    /// Reads the variables. A value loses the line end that `$(cat FILE)` can leave.
    pub fn from_environment() -> Self {
        let value = |name| {
            Some(env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
        };
        Self {
            token: value(TOKEN_VARIABLE),
            user: value(USER_VARIABLE),
            tenant: value(TENANT_VARIABLE),
            plain_http: value(PLAIN_VARIABLE).is_some_and(|value| value == "1"),
            roots: value(ROOTS_VARIABLE).map(PathBuf::from),
        }
    }

    pub(crate) fn headers(&self) -> Result<HeaderMap, Error> {
        let authorization = match (self.basic(), &self.token) {
            (Some(encoded), _) => Some(format!("Basic {encoded}")),
            (None, Some(token)) => Some(format!("Bearer {token}")),
            (None, None) if self.user.is_some() => {
                return Err(Error::Settings(format!("{USER_VARIABLE} is set and {TOKEN_VARIABLE} is not")));
            }
            (None, None) => None,
        };
        let mut headers = HeaderMap::new();
        for (name, variable, text) in [
            (header::AUTHORIZATION, TOKEN_VARIABLE, &authorization),
            (TENANT_HEADER, TENANT_VARIABLE, &self.tenant),
        ] {
            let Some(text) = text else { continue };
            let mut value =
                HeaderValue::from_str(text).ok().filter(|_| text.is_ascii()).ok_or_else(|| {
                    Error::Settings(format!("{variable} holds a character that no HTTP header can"))
                })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// A server's words without the token, which some servers and proxies repeat.
    pub(crate) fn redact(&self, text: &str) -> String {
        let secrets = [self.basic(), self.token.clone()];
        secrets.iter().flatten().fold(text.to_owned(), |text, secret| text.replace(secret, "[token]"))
    }

    fn basic(&self) -> Option<String> {
        Some(BASE64_STANDARD.encode(format!("{}:{}", self.user.as_ref()?, self.token.as_ref()?)))
    }
}
