//! The warnings for a name that was asked for, and that the figures know nothing of.

use std::collections::BTreeSet;

use super::Warnings;
use crate::model::{Extras, NamedSums, is_known_error};
use crate::query::{Dataset, ErrorSum, Filter};

/// The most names that a warning lists.
const LISTED: usize = 40;

fn names_in(dataset: &Dataset, sums: fn(&Extras) -> &NamedSums) -> BTreeSet<&str> {
    let all = (dataset.groups.list.iter()).flat_map(|group| sums(group.stats.extras()));
    all.map(|(name, _)| &**name).collect()
}

fn listed(names: impl Iterator<Item = String>) -> String {
    match Vec::from_iter(names.take(LISTED)).join(", ") {
        list if list.is_empty() => "there are none in this period".into(),
        list => format!("this period has {list}"),
    }
}

impl Warnings {
    /// It may be misspelt, or have been 0 throughout, since PostgreSQL leaves such a counter out.
    pub fn of_counter_name(&mut self, name: &str, dataset: &Dataset) {
        let known = names_in(dataset, |extras| &extras.counters);
        if !known.contains(name) {
            let known = listed(known.into_iter().map(String::from));
            self.add(
                "unknown_name",
                format!("no command has a counter {name}: {known}"),
            );
        }
    }

    /// A known code that has not occurred needs no warning: that is the answer.
    pub(in crate::query) fn of_error_names(&mut self, filter: &Filter, dataset: &Dataset) {
        for wanted in filter
            .errors
            .iter()
            .filter(|wanted| !is_known_error(wanted))
        {
            let codes = names_in(dataset, |extras| &extras.errors_by_code);
            if !codes.iter().any(|code| code.eq_ignore_ascii_case(wanted)) {
                let codes = listed(codes.into_iter().map(ErrorSum::words));
                self.add(
                    "unknown_name",
                    format!("{wanted} is no known error's code or name: {codes}"),
                );
            }
        }
    }
}
