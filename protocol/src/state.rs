//! What a backend is doing.

/// What a backend is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Waiting for a command.
    #[default]
    Idle = 0,
    /// Running a command.
    Active = 1,
    /// Waiting for a command, with a transaction open.
    IdleInTransaction = 2,
}

impl State {
    /// The name that readers print.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Active => "active",
            Self::IdleInTransaction => "idle in transaction",
        }
    }

    /// A state that a later version adds reads as idle.
    pub(crate) const fn from_number(number: u8) -> Self {
        match number {
            1 => Self::Active,
            2 => Self::IdleInTransaction,
            _ => Self::Idle,
        }
    }
}
