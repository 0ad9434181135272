//! Grouping: from a command as it ran to its normalised text and fingerprint.
