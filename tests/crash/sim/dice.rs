//! The source of every choice, so that a seed or a fuzzer's input repeats a run.

pub(crate) struct Dice {
    /// Choices made beforehand, last first. Once they run out, the generator takes over.
    script: Vec<u8>,
    state: u64,
}

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self::scripted(seed, &[])
    }

    pub(crate) fn scripted(seed: u64, script: &[u8]) -> Self {
        Self { script: script.iter().rev().copied().collect(), state: seed }
    }

    /// `SplitMix64`.
    pub(crate) fn word(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        let (mut number, mut reach) = (0, 1);
        while reach < bound {
            let Some(byte) = self.script.pop() else { return self.word() as usize % bound };
            (number, reach) = (number << 8 | usize::from(byte), reach << 8);
        }
        number % bound
    }

    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub(crate) fn fill(&mut self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.word().to_le_bytes()[..chunk.len()]);
        }
    }

    pub(crate) fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.fill(&mut bytes);
        bytes
    }
}
