//! Aligned columns for a terminal.

use super::exit::print_line;

/// Prints `rows` under `heads`. Control characters in a cell are shown as escapes.
pub(super) fn print<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let shown =
        |it: char| if it.is_control() { it.escape_default().to_string() } else { it.into() };
    let rows =
        rows.into_iter().map(|row| row.map(|cell| cell.chars().map(shown).collect::<String>()));
    let rows: Vec<_> = [heads.map(str::to_owned)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| width(column).unwrap_or_default().min(100));
    for row in &rows {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        print_line(cells.join("  ").trim_end());
    }
}
