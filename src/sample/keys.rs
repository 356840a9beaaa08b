//! The keys of a table that are samples, where those are not simply a run in key order.

use std::io::Write;

use crate::error::Printable;
use crate::limits::MAX_KEY_LEN;
use crate::{Error, ErrorKind, Result};

/// A search gives its caller the chance to stop it after so many keys.
const KEYS_BETWEEN_CHECKS: u64 = 4096;

/// Which of a table's keys are samples, and in what order.
///
/// See [`Records::with_keys`](super::Records::with_keys).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyChoice {
    /// Those that start with these bytes, in key order.
    Prefix(Vec<u8>),
    /// Those that a pattern such as `image-%09d` or `%d.jpg` makes, in the order of their numbers.
    /// It has one `%d`, perhaps padded with zeros, and `%%` for each `%`. Finding them reads the
    /// keys that start like the pattern. They need no memory, unless some numbers are missing.
    Pattern(Vec<u8>),
    /// These, in this order. Each must be there.
    List(Vec<Vec<u8>>),
}

/// Keys in one buffer.
#[derive(Default)]
pub(crate) struct KeyList {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl KeyList {
    fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    fn get(&self, at: usize) -> &[u8] {
        &self.bytes[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }

    pub(crate) fn keys(&self) -> Vec<&[u8]> {
        (0..self.ends.len()).map(|at| self.get(at)).collect()
    }
}

pub(crate) struct Pattern {
    prefix: Vec<u8>,
    digits: usize,
    suffix: Vec<u8>,
}

impl Pattern {
    fn parse(text: &[u8]) -> Result<Self> {
        let invalid = || {
            let message = format!(
                "a pattern of keys has one %d or %09d for the number and %% for each %, \
                 unlike \"{}\"",
                Printable(text)
            );
            Error::new(ErrorKind::InvalidInput, message)
        };
        let (mut rest, mut literal, mut number) = (text, Vec::new(), None);
        while let Some((&byte, after)) = rest.split_first() {
            let zeros = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
            rest = match (byte, after.split_at(zeros)) {
                (b'%', ([], [b'%', after @ ..])) => {
                    literal.push(b'%');
                    after
                }
                (b'%', (width @ ([] | [b'0', ..]), [b'd', after @ ..])) if number.is_none() => {
                    let digits = decimal(width).filter(|&digits| digits <= MAX_KEY_LEN as u64);
                    number = Some((std::mem::take(&mut literal), digits.ok_or_else(invalid)?));
                    after
                }
                (b'%', _) => return Err(invalid()),
                _ => {
                    literal.push(byte);
                    after
                }
            };
        }
        let (prefix, digits) = number.ok_or_else(invalid)?;
        Ok(Self { prefix, digits: digits.max(1) as usize, suffix: literal })
    }

    /// The number for which the pattern makes exactly `key`.
    fn number(&self, key: &[u8]) -> Option<u64> {
        let digits = key.strip_prefix(&*self.prefix)?.strip_suffix(&*self.suffix)?;
        let is_padded_right =
            digits.len() == self.digits || (digits.len() > self.digits && digits[0] != b'0');
        decimal(digits).filter(|_| is_padded_right)
    }

    fn push(&self, number: u64, list: &mut KeyList) {
        list.bytes.extend_from_slice(&self.prefix);
        // A vector takes whatever is written.
        let _ = write!(list.bytes, "{number:00$}", self.digits);
        list.push(&self.suffix);
    }
}

fn decimal(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0u64, |number, &digit| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })
}

#[derive(PartialEq, Eq)]
pub(crate) enum Numbers {
    Run { first: u64, len: u64 },
    Sorted(Vec<u64>),
}

impl Numbers {
    fn get(&self, index: u64) -> u64 {
        match self {
            Self::Run { first, .. } => first + index,
            Self::Sorted(numbers) => numbers[index as usize],
        }
    }
}

/// The keys that were chosen.
pub(crate) enum KeySet {
    Listed(KeyList),
    Numbered(Pattern, Numbers),
}

/// A table in which keys are chosen.
pub(crate) trait Keyed {
    /// Shows `visit` each key that starts with `prefix`, in order.
    fn scan_keys(&self, prefix: &[u8], visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    /// The position of the first of `keys` that is not there.
    fn first_missing(&self, keys: &[Vec<u8>]) -> Result<Option<usize>>;
}

impl KeySet {
    /// An error from `check` stops the search.
    pub(crate) fn choose(
        table: &impl Keyed,
        choice: &KeyChoice,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        let scan = |prefix: &[u8], visit: &mut dyn FnMut(&[u8])| {
            let mut seen = 0;
            table.scan_keys(prefix, &mut |key| {
                visit(key);
                seen += 1;
                if seen % KEYS_BETWEEN_CHECKS == 0 { check() } else { Ok(()) }
            })
        };
        let mut list = KeyList::default();
        match choice {
            KeyChoice::Prefix(prefix) => scan(prefix, &mut |key| list.push(key))?,
            KeyChoice::List(keys) => {
                for run in keys.chunks(KEYS_BETWEEN_CHECKS as usize) {
                    check()?;
                    if let Some(at) = table.first_missing(run)? {
                        return Err(missing(&run[at]));
                    }
                    for key in run {
                        list.push(key);
                    }
                }
            }
            KeyChoice::Pattern(text) => {
                let pattern = Pattern::parse(text)?;
                let (mut first, mut highest, mut len) = (u64::MAX, 0, 0);
                scan(&pattern.prefix, &mut |key| {
                    if let Some(number) = pattern.number(key) {
                        (first, highest, len) = (first.min(number), highest.max(number), len + 1);
                    }
                })?;
                if len == 0 || highest - first == len - 1 {
                    return Ok(Self::Numbered(pattern, Numbers::Run { first, len }));
                }
                let mut numbers = Vec::new();
                scan(&pattern.prefix, &mut |key| numbers.extend(pattern.number(key)))?;
                numbers.sort_unstable();
                return Ok(Self::Numbered(pattern, Numbers::Sorted(numbers)));
            }
        }
        Ok(Self::Listed(list))
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Listed(list) => list.ends.len() as u64,
            Self::Numbered(_, Numbers::Run { len, .. }) => *len,
            Self::Numbered(_, Numbers::Sorted(numbers)) => numbers.len() as u64,
        }
    }

    /// The keys at `indices`.
    pub(crate) fn take(&self, indices: &[u64]) -> Result<KeyList> {
        check_indices(indices, self.len())?;
        let mut taken = KeyList::default();
        for &index in indices {
            match self {
                Self::Listed(list) => taken.push(list.get(index as usize)),
                Self::Numbered(pattern, numbers) => pattern.push(numbers.get(index), &mut taken),
            }
        }
        Ok(taken)
    }

    /// Fails if both are numbered and have as many keys, but not the same numbers.
    pub(super) fn check_pairing(&self, other: &Self) -> Result<()> {
        let (Self::Numbered(_, a), Self::Numbered(_, b)) = (self, other) else { return Ok(()) };
        let mut indices = 0..if a == b { 0 } else { self.len() };
        let Some(index) = indices.find(|&index| a.get(index) != b.get(index)) else {
            return Ok(());
        };
        let (a, b) = (self.take(&[index])?, other.take(&[index])?);
        let (a, b) = (Printable(a.get(0)), Printable(b.get(0)));
        let message = format!(
            "sample {index} would pair the key \"{a}\" with the key \"{b}\"; \
             give both patterns the same numbers"
        );
        Err(Error::new(ErrorKind::InvalidInput, message))
    }
}

pub(super) fn check_indices(indices: &[u64], len: u64) -> Result<()> {
    indices.iter().find(|&&index| index >= len).map_or(Ok(()), |index| {
        let message = format!("index {index} is out of bounds for {len} records");
        Err(Error::new(ErrorKind::OutOfBounds, message))
    })
}

pub(crate) fn missing(key: &[u8]) -> Error {
    Error::new(ErrorKind::NotFound, format!("the table has no key \"{}\"", Printable(key)))
}
