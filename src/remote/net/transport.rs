//! The HTTP client under `object_store`. A process's stores share its connections.
//!
//! It also notes how each request ended. `object_store` tells that only in messages, which quote
//! signed addresses and the server's own words, and so may hold secrets.

use std::collections::HashMap;
use std::sync::Arc;

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use reqwest::header::{
    AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, HeaderValue,
};

use crate::os::sync::{Mutex, ProcessLocal};

/// How a request for an object ended.
#[derive(Clone, Default)]
pub(super) enum Ending {
    /// It was never sent, as happens when no credentials are found.
    #[default]
    Unsent,
    /// No reply came, for this reason.
    Lost(HttpErrorKind, String),
    Reply(Reply),
}

#[derive(Clone)]
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) has_length: bool,
    pub(super) is_compressed: bool,
    /// Where S3 says that the bucket is.
    pub(super) region: Option<String>,
}

/// Travels with a request, and is told how it ended.
#[derive(Clone, Default)]
pub(super) struct Witness(Arc<Mutex<Ending>>);

impl Witness {
    pub(super) fn ending(&self) -> Ending {
        self.0.lock().clone()
    }
}

/// `authorization` is sent with requests for the object, and is marked as sensitive.
#[derive(Debug, Default)]
pub(super) struct Connector {
    pub(super) authorization: Option<HeaderValue>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        static CLIENTS: ProcessLocal<Mutex<HashMap<String, HttpClient>>> = ProcessLocal::new();
        let (mut clients, key) = (CLIENTS.get(Mutex::default).lock(), format!("{options:?}"));
        let client = if let Some(client) = clients.get(&key) {
            client.clone()
        } else {
            // This fails if the program has chosen its own, which then serves us too.
            #[expect(deprecated, reason = "the other provider takes minutes to build")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            clients.entry(key).or_insert(ReqwestConnector::default().connect(options)?).clone()
        };
        Ok(HttpClient::new(Witnessed { client, authorization: self.authorization.clone() }))
    }
}

#[derive(Debug)]
struct Witnessed {
    client: HttpClient,
    authorization: Option<HeaderValue>,
}

#[async_trait::async_trait]
impl HttpService for Witnessed {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(witness) = request.extensions().get::<Witness>().cloned() else {
            return self.client.execute(request).await;
        };
        request
            .headers_mut()
            .extend(self.authorization.clone().map(|value| (AUTHORIZATION, value)));
        // This stands if the request is given up.
        *witness.0.lock() = Ending::Lost(HttpErrorKind::Timeout, String::new());
        let mut outcome = self.client.execute(request).await;
        *witness.0.lock() = match &mut outcome {
            Ok(response) => Ending::Reply(examine(response)),
            Err(error) => Ending::Lost(error.kind(), root_cause(error)),
        };
        outcome
    }
}

fn examine(response: &mut HttpResponse) -> Reply {
    let (status, headers) = (response.status().as_u16(), response.headers_mut());
    if headers.contains_key(CONTENT_RANGE) {
        // `object_store` wants a length even of a chunked reply, and then goes by its range.
        headers.entry(CONTENT_LENGTH).or_insert(0.into());
    }
    // It also refuses a reply with such a header, as the name of a download or an uploader's note.
    let foreign = headers.iter().filter(|(_, value)| value.to_str().is_err());
    for name in foreign.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        headers.remove(name);
    }
    let region = headers.get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
    let is_plain = |name: &&str| name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
    Reply {
        status,
        has_length: headers.contains_key(CONTENT_LENGTH),
        // S3 keeps `aws-chunked` from some uploads, though the object is as it was sent.
        is_compressed: (headers.get(CONTENT_ENCODING))
            .is_some_and(|it| !["", "identity", "aws-chunked"].iter().any(|plain| it == plain)),
        region: region.filter(is_plain).map(str::to_owned),
    }
}

/// The innermost cause, such as the system's or TLS's own message. Outer ones quote the address.
fn root_cause(error: &HttpError) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
    chain.last().map(ToString::to_string).filter(|cause| !cause.contains("://")).unwrap_or_default()
}
