//! The files that desktops and editors leave among people's own.

/// Why such a file is left out.
pub(super) const LITTER: &str = "a desktop or an editor left it, and it is no sample";

const NAMES: [&[u8]; 14] = [
    b".DS_Store",
    b"__MACOSX",
    b".AppleDouble",
    b".localized",
    b"Icon\r",
    b".Spotlight-V100",
    b".Trashes",
    b".fseventsd",
    b"Thumbs.db",
    b"ehthumbs.db",
    b"desktop.ini",
    b"$RECYCLE.BIN",
    b"@eaDir",
    b".ipynb_checkpoints",
];
const PREFIXES: [&[u8]; 3] = [b"._", b".Trash-", b".~lock."];

/// Whether the relative path `name` is such a file, or lies in such a folder.
pub(super) fn is_litter(name: &[u8]) -> bool {
    name.split(|&byte| byte == b'/').any(|part| {
        NAMES.iter().any(|name| part.eq_ignore_ascii_case(name))
            || PREFIXES.iter().any(|prefix| part.starts_with(prefix))
    })
}
