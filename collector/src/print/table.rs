//! Tables and paragraphs that fit a width.

use crate::model::human::{cut, width_of};
use crate::model::{escape, statement};

const GAP: usize = 2;
/// The rank of a column that is never left out. Of the others, the highest goes first.
pub const ALWAYS: u8 = 0;
/// Columns are left out until the last one has this much room, or two fifths of the width.
const LAST_COLUMN: usize = 40;
/// Any other text is cut to a sixth of the width, but no shorter than this.
const LABEL: usize = 12;
/// No text is cut shorter than this.
const MIN_TEXT_WIDTH: usize = 8;

struct Column {
    /// The heading, then one cell for each row.
    cells: Vec<String>,
    width: usize,
    rank: u8,
    is_text: bool,
    /// In a column of commands, the length of the marks that each cell begins with.
    marks: Option<Vec<usize>>,
}

impl Column {
    /// Commands are shortened to what tells them apart. Any other text is cut at its end.
    fn abridge(&mut self) {
        let Some(marks) = &self.marks else { return };
        let cells = (self.cells[1..].iter().zip(marks)).map(|(cell, &len)| cell.split_at(len));
        let room = |marks: &str| self.width.saturating_sub(marks.len()).max(MIN_TEXT_WIDTH);
        let texts = Vec::from_iter(cells.clone().map(|(marks, text)| (text, room(marks))));
        let short = cells.zip(statement::tell_apart(&texts));
        let short = Vec::from_iter(short.map(|((marks, _), text)| format!("{marks}{text}")));
        self.cells.splice(1.., short);
    }
}

/// Built column by column, from a slice of rows.
pub struct TextTable<'a, R> {
    rows: &'a [R],
    columns: Vec<Column>,
}

impl<'a, R> TextTable<'a, R> {
    pub fn new(rows: &'a [R]) -> Self {
        let columns = Vec::new();
        Self { rows, columns }
    }

    pub fn rows(&self) -> &'a [R] {
        self.rows
    }

    /// A column that is aligned right, and never cut.
    pub fn figure(&mut self, heading: &str, rank: u8, cell: impl Fn(&R) -> String) {
        self.add(heading, rank, false, cell);
    }

    /// A column that is aligned left, and may be cut.
    pub fn text(&mut self, heading: &str, rank: u8, cell: impl Fn(&R) -> String) {
        self.add(heading, rank, true, cell);
    }

    /// A column of commands, each after its marks, such as `[nested] `.
    pub fn commands<'t>(&mut self, heading: &str, cell: impl Fn(&R) -> (String, &'t str)) {
        let (rows, before) = (self.rows, self.columns.len());
        self.text(heading, ALWAYS, |row| {
            let (marks, text) = cell(row);
            marks + text
        });
        if let Some(column) = self.columns.get_mut(before) {
            column.marks = Some(rows.iter().map(|row| cell(row).0.len()).collect());
        }
    }

    /// A column with nothing in it is left out.
    fn add(&mut self, heading: &str, rank: u8, is_text: bool, cell: impl Fn(&R) -> String) {
        let escaped = |row| escape::for_terminal(&cell(row)).into_owned();
        let mut cells = vec![heading.to_owned()];
        cells.extend(self.rows.iter().map(escaped));
        if cells[1..].iter().any(|cell| !cell.is_empty()) {
            self.columns.push(Column {
                width: cells.iter().map(|cell| width_of(cell)).max().unwrap_or(0),
                cells,
                rank,
                is_text,
                marks: None,
            });
        }
    }

    fn width(&self) -> usize {
        let widths = self.columns.iter().map(|column| column.width + GAP);
        widths.sum::<usize>().saturating_sub(GAP)
    }

    pub fn has_column(&self, heading: &str) -> bool {
        self.columns.iter().any(|column| column.cells[0] == heading)
    }

    /// Leaves out columns and narrows others, as rendering would.
    pub fn fit(&mut self, width: usize) {
        if self.width() <= width {
            return;
        }
        let Some((last, others)) = self.columns.split_last_mut() else {
            return;
        };
        for column in others.iter_mut().filter(|column| column.is_text) {
            column.width = column.width.min(LABEL.max(width / 6));
        }
        let (wanted, heading) = (last.width, last.cells[0].clone());
        if last.is_text {
            last.width = wanted.min(LAST_COLUMN.max(width * 2 / 5));
        }
        while self.width() > width {
            let optional = (0..self.columns.len()).filter(|&at| self.columns[at].rank != ALWAYS);
            if let Some(at) = optional.max_by_key(|&at| self.columns[at].rank) {
                self.columns.remove(at);
                continue;
            }
            let texts = (self.columns.iter_mut())
                .filter(|column| column.is_text && column.width > MIN_TEXT_WIDTH);
            match texts.max_by_key(|column| column.width) {
                Some(widest) => widest.width -= 1,
                None => return,
            }
        }
        let spare = width - self.width();
        if let Some(last) = (self.columns.last_mut()).filter(|column| column.cells[0] == heading) {
            last.width = wanted.min(last.width + spare);
        }
    }

    /// The lines of the table; none if it has no rows.
    pub fn render(mut self, width: Option<usize>) -> String {
        if let Some(width) = width {
            self.fit(width);
            self.columns.iter_mut().for_each(Column::abridge);
        }
        let mut out = String::new();
        for row in 0..self.columns.first().map_or(0, |column| column.cells.len()) {
            let mut line = String::new();
            // Spaces are owed until something follows them, so that no line ends in any.
            let mut owed = 0;
            for column in &self.columns {
                let cell = cut(&column.cells[row], column.width);
                let padding = column.width.saturating_sub(width_of(&cell));
                let before = if column.is_text { 0 } else { padding };
                owed += before;
                if !cell.is_empty() {
                    line += &" ".repeat(std::mem::take(&mut owed));
                    line += &cell;
                }
                owed += padding - before + GAP;
            }
            out += &cut(&line, width.unwrap_or(usize::MAX));
            out.push('\n');
        }
        out
    }
}

/// A line broken at spaces to fit, with `indent` spaces before each further line.
pub fn paragraph(text: &str, indent: usize, width: Option<usize>) -> String {
    let width = width.unwrap_or(usize::MAX);
    let (mut out, mut used) = (String::new(), 0);
    for (number, word) in escape::for_terminal(text).split(' ').enumerate() {
        if used > indent && used + 1 + width_of(word) > width {
            out = out + "\n" + &" ".repeat(indent);
            used = indent;
        } else if number > 0 {
            out.push(' ');
            used += 1;
        }
        out += word;
        used += width_of(word);
    }
    out + "\n"
}

#[cfg(test)]
mod tests {
    use super::{ALWAYS, TextTable, paragraph};
    use crate::model::human::width_of;

    fn render(command: &str, width: Option<usize>) -> String {
        let rows = [("1", command), ("1,000", "x")];
        let mut table = TextTable::new(&rows);
        table.figure("CALLS", ALWAYS, |row| row.0.into());
        table.figure("ROWS", 1, |row| row.0.into());
        table.text("USER", 2, |_| String::new());
        table.text("COMMAND", ALWAYS, |row| row.1.into());
        table.render(width)
    }

    #[test]
    fn figures_align_right_and_an_empty_column_is_left_out() {
        let expected = "CALLS   ROWS  COMMAND\n    1      1  SELECT ?\n1,000  1,000  x\n";
        assert_eq!(render("SELECT ?", None), expected);
    }

    #[test]
    fn no_line_is_wider_than_asked_whatever_the_characters() {
        for piece in ["a", "表", "e\u{301}", "👩‍👩‍👧", "\u{1b}"] {
            for width in 1..100 {
                let table = render(&piece.repeat(200), Some(width));
                assert!(table.lines().all(|line| width_of(line) <= width), "{table}");
                assert_eq!(table.contains("ROWS"), width >= 54, "{table}");
            }
        }
    }

    #[test]
    fn a_paragraph_breaks_between_words() {
        assert_eq!(paragraph("one two three", 2, Some(7)), "one two\n  three\n");
    }
}
