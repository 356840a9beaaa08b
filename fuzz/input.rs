//! What the fuzzers of arrays make their choices from.

/// The input, followed by endless zeros.
pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    pub(crate) fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub(crate) fn bytes(&mut self) -> &'a [u8] {
        let len = usize::from(self.byte()).min(self.0.len());
        self.0.split_off(..len).unwrap_or_default()
    }

    /// Mostly small, and sometimes near a power of two at which arithmetic overflows.
    pub(crate) fn number(&mut self) -> u64 {
        match self.byte() {
            small @ ..240 => u64::from(small % 10),
            large => (u64::MAX >> [0, 1, 2, 32][usize::from(large % 4)]) - u64::from(large / 4 % 4),
        }
    }

    pub(crate) fn numbers(&mut self, count: usize) -> Vec<u64> {
        (0..count).map(|_| self.number()).collect()
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }
}

/// A field of a descriptor.
pub(crate) fn field(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes()[..], bytes].concat()
}
