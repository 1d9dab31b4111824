//! The benchmark's tables.

pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut table = Self(Vec::new());
        table.add(headings);
        table
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.0.push(cells.into_iter().map(Into::into).collect());
    }

    /// Prints nothing if there are only headings.
    pub fn print(&self, title: &str) {
        if self.0.len() == 1 {
            return;
        }
        println!("\n{title}\n");
        for row in &self.0 {
            let padded = row.iter().enumerate().map(|(column, cell)| {
                let cells = self.0.iter().filter_map(|row| row.get(column));
                let width = cells.map(|cell| cell.chars().count()).max().unwrap_or(0);
                format!("{cell:width$}")
            });
            println!("{}", padded.collect::<Vec<_>>().join("  ").trim_end());
        }
    }
}

/// `figure`, marked if it misses its target.
pub fn judged(figure: &str, is_met: bool) -> String {
    format!("{figure}{}", if is_met { "" } else { " MISSED" })
}
