//! Keeps the table of files small, however many a program has.

use std::cmp::Reverse;

use super::{Files, Table};

impl Files {
    /// The name under which files are added up.
    pub const OTHERS: &str = "(other)";

    /// The `most` worst rows of each trouble. The rest lose their names, which keeps the totals.
    pub fn folded(rows: &[Self], most: usize) -> Table<Self> {
        let mut rows = rows.to_vec();
        rows.sort_by_key(|row| (row.trouble, Reverse((row.seconds, row.count))));
        for of_trouble in rows.chunk_by_mut(|a, b| a.trouble == b.trouble) {
            of_trouble.iter_mut().skip(most).for_each(|row| row.file = Self::OTHERS.into());
        }
        rows.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_files_keep_their_names_and_the_total_stays() {
        let file = |count| Files { file: format!("/{count}").into(), count, ..Files::default() };
        let folded = Files::folded(&Vec::from_iter((1..=100).map(file)), 2);
        let rows = Vec::from_iter(folded.iter().map(|row| (row.file.as_str(), row.count)));
        assert_eq!(rows, [("(other)", 4851), ("/100", 100), ("/99", 99)]);
    }
}
