//! Telling an address from a path, and showing one.

use std::path::Path;

const SCHEMES: [&str; 5] = ["s3", "gs", "az", "http", "https"];

/// The scheme in lower case, and what follows its `://`.
pub(crate) fn split(path: &Path) -> Option<(&'static str, &str)> {
    let (scheme, rest) = path.to_str()?.split_once("://")?;
    Some((SCHEMES.into_iter().find(|known| known.eq_ignore_ascii_case(scheme))?, rest))
}

/// Whether `path` names a remote store.
pub fn is_address(path: &Path) -> bool {
    split(path).is_some()
}

/// An address without its user, password, query and fragment. Any other path stays as it is.
pub fn without_secrets(path: &Path) -> std::path::PathBuf {
    let Some((scheme, rest)) = split(path) else { return path.to_owned() };
    let rest = rest.split(['?', '#']).next().unwrap_or(rest);
    // A password may hold a slash that nobody has escaped. A bucket's key may hold an `@`.
    let host_end = rest.find('/').unwrap_or(rest.len());
    let has_password = rest[..host_end].rsplit_once(':').is_some_and(|(_, port)| {
        port.parse::<u16>().is_err() && !port.ends_with(']') && !rest[..host_end].contains('@')
    });
    let user_end = if has_password { rest.rfind('@') } else { rest[..host_end].rfind('@') };
    format!("{scheme}://{}", &rest[user_end.map_or(0, |at| at + 1)..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_without_its_secrets() {
        for (given, shown) in [
            ("HTTPS://me:pw@host:8/a@b.cw?sig=1#x", "https://host:8/a@b.cw"),
            ("s3://id:se/cret@bucket/a.cw", "s3://bucket/a.cw"),
            ("http://[::1]/a@b", "http://[::1]/a@b"),
            ("folder/a?b", "folder/a?b"),
        ] {
            assert_eq!(without_secrets(Path::new(given)).to_str(), Some(shown));
        }
    }
}
