//! Keys and array names as relative paths. No name leads outside the folder it is joined to.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The key of a relative path: its parts, with `/` between them on every platform.
pub(super) fn key_of(relative: &Path) -> Vec<u8> {
    relative.iter().map(OsStr::as_encoded_bytes).collect::<Vec<_>>().join(&b'/')
}

/// The relative path that `key` stands for, or the reason why it stands for none.
pub(super) fn path_of(key: &[u8]) -> Result<PathBuf, &'static str> {
    if key.starts_with(b"/") {
        return Err("it is an absolute path");
    }
    key.split(|&byte| byte == b'/').map(file_name).collect()
}

fn file_name(part: &[u8]) -> Result<&OsStr, &'static str> {
    match part {
        b"" => Err("a file or folder would have an empty name"),
        b"." | b".." => Err("it has \".\" or \"..\" as a part"),
        _ if part.contains(&0) => Err("a file name cannot hold a zero byte"),
        _ if cfg!(windows) && !is_plain_on_windows(part) => Err("Windows reserves such names"),
        #[cfg(unix)]
        _ => Ok(std::os::unix::ffi::OsStrExt::from_bytes(part)),
        #[cfg(not(unix))]
        _ => str::from_utf8(part).map(OsStr::new).map_err(|_| "it is not Unicode text"),
    }
}

/// Whether Windows takes `name` for an ordinary file, and not for a drive, stream or device.
fn is_plain_on_windows(name: &[u8]) -> bool {
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or(name);
    let stem = stem.trim_ascii_end().to_ascii_uppercase();
    let is_port = matches!(stem.get(..3), Some(b"COM" | b"LPT"))
        && matches!(stem[3..], [b'0'..=b'9'] | [0xc2, 0xb2 | 0xb3 | 0xb9]);
    let is_device = matches!(&stem[..], b"CON" | b"PRN" | b"AUX" | b"NUL" | b"CONIN$" | b"CONOUT$");
    let has_reserved_byte = name.iter().any(|byte| *byte < b' ' || br#"<>:"\|?*"#.contains(byte));
    !(is_port || is_device || has_reserved_byte || matches!(name.last(), Some(b'.' | b' ')))
}

/// The name of a file or folder. A path such as "." has none until it is resolved.
pub(super) fn last_name(path: &Path) -> String {
    let resolved = path.canonicalize().unwrap_or_default();
    path.file_name().or(resolved.file_name()).unwrap_or_default().to_string_lossy().into_owned()
}

/// The path of `child` in the group `parent`, either of which may be the root.
pub(super) fn join_names(parent: &str, child: &str) -> String {
    [parent.trim_matches('/'), child].join("/").trim_matches('/').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_drives_streams_and_devices_are_not_plain_names() {
        for name in ["C:", r"..\up", "a:stream", "nul", "Con.txt", "COM1", "lpt².x", ".. ", "a."] {
            assert!(!is_plain_on_windows(name.as_bytes()), "{name}");
        }
        for name in ["a.txt", "console", "COM10", ".hidden", "日本語"] {
            assert!(is_plain_on_windows(name.as_bytes()), "{name}");
        }
    }
}
