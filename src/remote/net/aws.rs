//! The settings for S3, from where AWS's own tools look: options, the environment, then a profile.

use std::collections::HashMap;
use std::path::PathBuf;

use ini::Ini;
use object_store::ClientConfigKey;
use object_store::aws::AmazonS3ConfigKey as Key;

use crate::{Error, ErrorKind, Result};

/// The keys of a group all come from the first source that has one of them.
const GROUPS: [&[Key]; 3] = [
    &[Key::AccessKeyId, Key::SecretAccessKey, Key::Token, Key::WebIdentityTokenFile],
    &[Key::Endpoint, Key::S3Endpoint],
    &[Key::Region, Key::DefaultRegion],
];
const PROFILE_KEYS: [&str; 5] =
    ["aws_access_key_id", "aws_secret_access_key", "aws_session_token", "region", "endpoint_url"];
/// A profile with one of these gets its credentials in a way that only AWS's tools know.
const INDIRECT_KEYS: [&str; 4] = ["sso_session", "sso_start_url", "role_arn", "credential_process"];

pub(super) fn settings(
    given: Vec<(Key, String)>,
    profile: Option<&str>,
) -> Result<HashMap<Key, String>> {
    let mut all: HashMap<_, _> = given.into_iter().collect();
    let has = |all: &HashMap<_, _>, keys: &[Key]| keys.iter().any(|key| all.contains_key(key));
    let add = |all: &mut HashMap<_, _>, mut more: Vec<(Key, String)>| {
        let is_taken = |key| GROUPS.iter().any(|group| group.contains(&key) && has(all, group));
        more.retain(|(key, value)| !(value.is_empty() || all.contains_key(key) || is_taken(*key)));
        all.extend(more);
    };
    let named = profile.map(str::to_owned).or_else(|| std::env::var("AWS_PROFILE").ok());
    let entries = read_profile(named.as_deref())?;
    let known = entries.iter().filter(|(name, _)| PROFILE_KEYS.contains(&name.as_str()));
    let of_profile = known.filter_map(|(name, value)| Some((name.parse().ok()?, value.clone())));
    // A profile that the program names counts for more than the environment.
    let mut sources = [environment(), of_profile.collect()];
    sources.rotate_left(usize::from(profile.is_some()));
    for source in sources {
        add(&mut all, source);
    }

    let is_indirect = INDIRECT_KEYS.iter().any(|key| entries.contains_key(*key));
    if is_indirect && !has(&all, GROUPS[0]) && !all.contains_key(&Key::SkipSignature) {
        let message = "the AWS profile signs in through SSO, a role or a program; run \
                       `aws configure export-credentials --format env` and set what it prints";
        return Err(Error::new(ErrorKind::PermissionDenied, message));
    }
    if GROUPS[1].iter().any(|key| all.get(key).is_some_and(|it| it.starts_with("http://"))) {
        all.entry(Key::Client(ClientConfigKey::AllowHttp)).or_insert_with(|| "true".into());
    }
    Ok(all)
}

fn environment() -> Vec<(Key, String)> {
    let setting = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        let name = name.to_str().filter(|name| name.starts_with("AWS_"))?.to_ascii_lowercase();
        Some((name.parse().ok()?, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(setting).collect()
}

/// A profile's entries in both of its files. Only one that is named has to exist.
fn read_profile(named: Option<&str>) -> Result<HashMap<String, String>> {
    let (name, mut entries) = (named.unwrap_or("default"), None::<HashMap<_, _>>);
    for (variable, file) in
        [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
    {
        let usual = || Some(std::env::home_dir()?.join(".aws").join(file));
        let Some(path) = std::env::var_os(variable).map(PathBuf::from).or_else(usual) else {
            continue;
        };
        let ini = match Ini::load_from_file_noescape(&path) {
            Ok(ini) => ini,
            Err(ini::Error::Io(_)) => continue,
            Err(ini::Error::Parse(error)) => {
                let message = format!("cannot read line {} of {}", error.line, path.display());
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
        };
        for section in
            [name, &format!("profile {name}")].into_iter().filter_map(|it| ini.section(Some(it)))
        {
            let pairs =
                section.iter().map(|(key, value)| (key.to_ascii_lowercase(), value.to_owned()));
            entries.get_or_insert_default().extend(pairs);
        }
    }
    match entries {
        None if named.is_some() => {
            Err(Error::new(ErrorKind::InvalidInput, format!("there is no AWS profile {name:?}")))
        }
        entries => Ok(entries.unwrap_or_default()),
    }
}
