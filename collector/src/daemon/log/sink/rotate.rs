//! Rotation by size: `PATH` becomes `PATH.1`, which becomes `PATH.2`, and so on.

use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Copy)]
pub struct Rotation {
    /// The size of one file.
    pub size: u64,
    /// The size of all files together.
    total: u64,
}

impl Rotation {
    pub fn new(size: u64, total: Option<u64>) -> Self {
        let total = total.unwrap_or(size.saturating_mul(10));
        Self { size, total }
    }

    /// Frees the name, and deletes old files until the next one can fill up within the total.
    /// The next file starts with a record of the given size.
    pub fn rotate(self, path: &Path, record: u64) -> io::Result<()> {
        let name = |age: usize| match age {
            0 => path.to_owned(),
            _ => {
                let mut name = path.as_os_str().to_owned();
                name.push(format!(".{age}"));
                PathBuf::from(name)
            }
        };
        // Only an unbroken run of numbers is ours: `PATH.2030` may be the operator's.
        let size_of = |age| Some(fs::metadata(name(age)).ok()?.len());
        let mut used = self.size.max(record);
        let running_total = |size: u64| {
            used = used.saturating_add(size);
            used
        };
        let totals: Vec<_> = (0..).map_while(size_of).map(running_total).collect();
        for (age, &total) in totals.iter().enumerate().rev() {
            match total > self.total {
                true => fs::remove_file(name(age))?,
                false => fs::rename(name(age), name(age + 1))?,
            }
        }
        Ok(())
    }
}
