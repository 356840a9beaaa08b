//! What a failed request means, in words that quote neither the request nor the reply.

use object_store::client::HttpErrorKind;

use super::transport::{Ending, Reply};
use crate::error::Printable;
use crate::{Error, ErrorKind};

/// What to do after a request has failed.
pub(super) enum Next {
    /// Try again until the time is up, and then give this error.
    Retry(Error),
    /// Look for credentials, or the bucket's region, once more before giving this error.
    Renew(Error, Option<String>),
    /// The server sent the whole object in place of a range.
    WithoutRanges,
    /// The object is shorter than the range's start.
    TooShort,
    Fail(Error),
}

pub(super) fn next_after(ending: Ending) -> Next {
    match ending {
        Ending::Unsent => Next::Renew(
            Error::new(
                ErrorKind::PermissionDenied,
                "no credentials were found; set them as for the service's own tools, or give the \
                 storage option skip_signature=true for a public bucket",
            ),
            None,
        ),
        Ending::Lost(HttpErrorKind::Timeout, _) => Next::Retry(unreachable("it does not answer")),
        Ending::Lost(kind, cause) => {
            let error = unreachable(Printable(cause.as_bytes()));
            if kind == HttpErrorKind::InvalidRequest {
                Next::Fail(error)
            } else {
                Next::Retry(error)
            }
        }
        Ending::Reply(reply) => after_reply(reply),
    }
}

fn after_reply(Reply { status, has_length, is_compressed, region }: Reply) -> Next {
    let error = |kind, cause: &str| Error::new(kind, format!("{cause} (HTTP {status})"));
    match status {
        200..=299 if is_compressed => Next::Fail(compressed()),
        200 if !has_length => Next::Fail(Error::new(
            ErrorKind::Unsupported,
            "the server gives neither ranges nor a length; download the file and open that",
        )),
        200 => Next::WithoutRanges,
        206 => Next::Retry(unreachable("its replies break off, or are not what was asked for")),
        404 | 410 => Next::Fail(
            error(ErrorKind::NotFound, "there is no such object or bucket").with_code(libc::ENOENT),
        ),
        416 => Next::TooShort,
        401 | 403 => {
            let cause = "access was refused; check the credentials, and that they have not run out";
            Next::Renew(error(ErrorKind::PermissionDenied, cause), region)
        }
        // S3 answers so to a token that has run out, and to a request for another region.
        301 | 400 => {
            let cause = "the request was refused; check the credentials, region and endpoint";
            Next::Renew(error(ErrorKind::PermissionDenied, cause), region)
        }
        408 | 429 | 500 | 502.. => {
            Next::Retry(unreachable(format_args!("it answers HTTP {status}")))
        }
        _ => Next::Fail(error(ErrorKind::Unreachable, "the server did not send the object")),
    }
}

pub(super) fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unreachable, format!("cannot reach the server: {cause}"))
}

pub(super) fn compressed() -> Error {
    let message = "the server compresses the object, so that its ranges are not the file's; serve \
                   it without a Content-Encoding, or download it and open that";
    Error::new(ErrorKind::Unsupported, message)
}

pub(in crate::remote) fn replaced() -> Error {
    let message = "the object has been replaced or deleted since it was opened; open it again";
    Error::new(ErrorKind::Expired, message)
}
