//! Naming a text by its content, so that it need not travel with every event.

use sha2::{Digest as _, Sha256};

use super::record::FRAME_LEN;

/// The first half of a text's SHA-256. The hash is a cryptographic one because a command holds
/// its users' input, with which they could otherwise give it another command's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    /// The bytes that a reference takes in a datagram.
    pub const REFERENCE_LEN: usize = FRAME_LEN + size_of::<Self>();

    pub fn of(text: &[u8]) -> Self {
        let hash = Sha256::digest(text);
        Self(std::array::from_fn(|at| hash[at]))
    }

    #[inline]
    pub fn halves(self) -> [u64; 2] {
        let whole = u128::from_le_bytes(self.0);
        [whole as u64, (whole >> 64) as u64]
    }

    /// The id of the plan whose outline has this digest.
    pub fn plan_id(self) -> u64 {
        self.halves()[0]
    }
}

/// All or a piece of the text that a digest stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Definition<'a> {
    pub digest: Digest,
    /// The length of the whole text.
    pub len: u16,
    pub offset: u16,
    pub bytes: &'a [u8],
    /// The text is the outline of a plan, and no command.
    pub is_outline: bool,
}

impl Definition<'_> {
    /// The bytes that the record takes beyond the piece.
    pub const OVERHEAD: usize = Digest::REFERENCE_LEN + 4;
}
