//! The commands of a page, and what it says they print.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::support::libraries::workspace;
use crate::support::{run_with_input, text};

/// The part of the guide under one heading.
pub struct Section(String);

/// A line that starts with `$ ` in a `console` block, and the lines below it.
pub struct Step {
    command: String,
    shown: String,
}

impl Section {
    pub fn named(heading: &str) -> Self {
        let page = fs::read_to_string(workspace().join("docs/guide.md")).unwrap();
        let (_, rest) = page.split_once(&format!("\n## {heading}\n")).unwrap();
        Self(rest.split("\n## ").next().unwrap().into())
    }

    pub fn blocks(&self, language: &str) -> Vec<&str> {
        let fence = format!("```{language}\n");
        let blocks = self.0.split(&fence).skip(1);
        Vec::from_iter(blocks.map(|block| block.split_once("```").unwrap().0))
    }

    /// All of its steps, so that a test cannot pass over one.
    pub fn steps<const N: usize>(&self) -> [Step; N] {
        let mut steps = Vec::<Step>::new();
        for line in self.blocks("console").concat().lines() {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push(Step {
                    command: command.into(),
                    shown: String::new(),
                }),
                None => steps.last_mut().unwrap().shown += &format!("{line}\n"),
            }
        }
        let count = steps.len();
        (steps.try_into()).unwrap_or_else(|_| panic!("the section has {count} steps"))
    }
}

/// What stays the same from one run to the next: no figure, no unit, and no word that a column cuts.
fn words(text: &str) -> BTreeSet<&str> {
    let parts = text.split(|letter: char| !letter.is_ascii_alphabetic() && !"_…".contains(letter));
    (parts.filter(|word| word.len() > 3 && !word.contains('…'))).collect()
}

impl Step {
    /// Puts a time of this run in the place of the page's, which is `HH:MM`.
    pub fn at(mut self, time: &str) -> Self {
        let is_time = |word: &&str| word.len() == 5 && word.as_bytes()[2] == b':';
        let shown = self.command.split(' ').find(is_time).unwrap();
        self.command = self.command.replace(shown, time);
        self
    }

    /// Runs the command, which must print every word that the page shows.
    #[track_caller]
    pub fn follow(&self, mut shell: Command, status: i32) {
        let script = format!("exec 2>&1; {}", self.command);
        let output = run_with_input(shell.args(["-c", &script]), b"");
        let printed = text(&output.stdout);
        println!("$ {}\n{printed}", self.command);
        assert_eq!(output.status.code(), Some(status));
        let (shown, printed) = (words(&self.shown), words(&printed));
        let missing = Vec::from_iter(shown.difference(&printed));
        assert!(missing.is_empty(), "it did not print {missing:?}");
    }
}
