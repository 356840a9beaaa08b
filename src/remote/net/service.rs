//! From an address and its options to the service's client in `object_store`.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::path::Path as Key;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};
use reqwest::header::HeaderValue;

use super::aws;
use super::transport::Connector;
use crate::{Error, ErrorKind, Result, address};

const PATIENCE: Duration = Duration::from_mins(1);

/// Where an object is, and how to ask for it. It has no `Debug`, since it holds secrets.
pub(super) struct Service {
    scheme: &'static str,
    rest: String,
    options: Vec<(String, String)>,
    profile: Option<String>,
    /// How long a read goes on trying while nothing arrives.
    pub(super) patience: Duration,
}

/// A service's client, and the object's name there.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) store: Arc<dyn ObjectStore>,
    /// The same client, if the service can list its objects.
    #[cfg_attr(not(feature = "convert"), expect(dead_code, reason = "only patterns are listed"))]
    pub(super) bucket: Option<Arc<dyn PaginatedListStore>>,
    pub(super) key: Key,
}

/// `object_store` gets over a short failure. Longer ones are left to `Client`, which can resume.
fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: 3, retry_timeout: Duration::from_secs(2) }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

impl Service {
    pub(super) fn new(path: &Path, given: &[(String, String)]) -> Result<Self> {
        let (scheme, rest) = address::split(path).ok_or_else(|| invalid("it is not an address"))?;
        // A large range may take long on a slow line, so it is silence that ends a request.
        let defaults = [("timeout", "10min"), ("read_timeout", "10s")];
        let mut options: Vec<_> = defaults.map(|(key, value)| (key.into(), value.into())).into();
        let (mut patience, mut profile) = (PATIENCE, None);
        for (key, value) in given {
            match key.to_ascii_lowercase() {
                key if key == "retry_timeout" => patience = seconds(value)?,
                key if key == "profile" && scheme == "s3" => profile = Some(value.clone()),
                key => options.push((key, value.clone())),
            }
        }
        Ok(Self { scheme, rest: rest.to_owned(), options, profile, patience })
    }

    /// Makes a client, with the credentials that there are now. It sends nothing.
    pub(super) fn connect(&self, region: Option<&str>) -> Result<Connection> {
        if self.scheme.starts_with("http") {
            return Ok(Connection { store: self.web_server()?, bucket: None, key: Key::default() });
        }
        let (bucket, key) = self.rest.split_once('/').unwrap_or((&self.rest, ""));
        if bucket.contains(['@', ':']) || key.is_empty() || key.ends_with('/') {
            let scheme = self.scheme;
            return Err(invalid(format!("an address must have the form {scheme}://BUCKET/KEY")));
        }
        let key = Key::parse(key).map_err(|_| {
            invalid("a key cannot have a control character, or a part that is empty, . or ..")
        })?;
        self.bucket(&format!("{}://{bucket}", self.scheme), key, region)
    }

    fn bucket(&self, url: &str, key: Key, region: Option<&str>) -> Result<Connection> {
        macro_rules! build {
            ($builder:expr, $options:expr) => {{
                let builder = $builder.with_url(url).with_retry(retries());
                let builder = $options.into_iter().fold(builder, |it, (k, v)| it.with_config(k, v));
                let built = builder.with_http_connector(Connector::default()).build();
                let store = Arc::new(built.map_err(|error| self.refused(&error))?);
                Connection { store: store.clone(), bucket: Some(store), key }
            }};
        }
        Ok(match self.scheme {
            "gs" => build!(GoogleCloudStorageBuilder::from_env(), self.parsed()?),
            "az" => build!(MicrosoftAzureBuilder::from_env(), self.parsed()?),
            _ => {
                let mut settings = aws::settings(self.parsed()?, self.profile.as_deref())?;
                settings.extend(region.map(|it| (AmazonS3ConfigKey::Region, it.to_owned())));
                build!(AmazonS3Builder::new(), settings)
            }
        })
    }

    fn web_server(&self) -> Result<Arc<dyn ObjectStore>> {
        let url = url::Url::parse(&format!("{}://{}", self.scheme, self.rest));
        let mut url = url.map_err(|error| invalid(format!("the address is not valid: {error}")))?;
        let mut connector = Connector::default();
        if !url.username().is_empty() {
            let both = format!("{}:{}", url.username(), url.password().unwrap_or(""));
            let both: Vec<u8> = percent_encoding::percent_decode_str(&both).collect();
            let basic = format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(both));
            connector.authorization = HeaderValue::from_str(&basic).ok();
            connector.authorization.iter_mut().for_each(|value| value.set_sensitive(true));
            let _ = (url.set_username(""), url.set_password(None));
        }
        url.set_fragment(None);
        let builder = HttpBuilder::new().with_url(url).with_retry(retries());
        let builder =
            builder.with_config(ClientConfigKey::AllowHttp, (self.scheme == "http").to_string());
        let builder = self.parsed()?.into_iter().fold(builder, |it, (k, v)| it.with_config(k, v));
        let built = builder.with_http_connector(connector).build();
        Ok(Arc::new(built.map_err(|error| self.refused(&error))?))
    }

    fn parsed<K: FromStr>(&self) -> Result<Vec<(K, String)>> {
        let unknown = |key| invalid(format!("{key:?} is no storage option for {}://", self.scheme));
        let parse = |(key, value): &(String, String)| {
            Ok((key.parse().map_err(|_| unknown(key.clone()))?, value.clone()))
        };
        self.options.iter().map(parse).collect()
    }

    /// Why a client could not be made, without any value that the user gave.
    fn refused(&self, error: &object_store::Error) -> Error {
        let values = self.options.iter().map(|(_, value)| value).filter(|value| value.len() > 3);
        let message = values.fold(error.to_string(), |text, value| text.replace(value, "..."));
        let message = crate::error::Printable(message.as_bytes());
        invalid(format!("the storage options or credentials cannot be used: {message}"))
    }
}

fn seconds(text: &str) -> Result<Duration> {
    let number = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let patience = number.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    patience.ok_or_else(|| invalid("the storage option retry_timeout must be a number of seconds"))
}
