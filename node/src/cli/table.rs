//! Prints aligned columns to a terminal.

use super::exit::print_line;

const MAX_COLUMN_WIDTH: usize = 100;

pub(super) fn print<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    lines(headings, rows).into_iter().for_each(print_line);
}

/// Aligns `rows` under `headings`. Control characters in a cell are shown as escapes.
pub(super) fn lines<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let mut lines = vec![headings.map(str::to_owned)];
    for row in rows {
        lines.push(row.map(|cell| escape_control_characters(&cell)));
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widest = lines.iter().map(|line| line[column].chars().count()).max();
        widest.unwrap_or_default().min(MAX_COLUMN_WIDTH)
    });
    let align = |line: &[String; N]| {
        let cells: Vec<_> =
            line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    lines.iter().map(align).collect()
}

pub(super) fn escape_control_characters(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
