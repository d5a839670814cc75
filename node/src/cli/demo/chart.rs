//! A bar for each routee.

use crate::cli::exit::print_line;
use crate::echo::EchoReply;
use crate::reports::RouteeReport;

const WIDTH: u64 = 40;

pub(super) struct Chart(Vec<Bar>);

struct Bar {
    node: String,
    routee: RouteeReport,
    count: u64,
}

impl Chart {
    /// Each routee comes with the name of its node.
    pub(super) fn new(routees: impl Iterator<Item = (String, RouteeReport)>) -> Self {
        let mut bars: Vec<_> =
            routees.map(|(node, routee)| Bar { node, routee, count: 0 }).collect();
        bars.sort_by(|one, other| one.node.cmp(&other.node));
        Self(bars)
    }

    pub(super) fn count(&mut self, answer: &EchoReply) {
        let gave =
            |bar: &&mut Bar| bar.routee.node == answer.node && bar.routee.path == answer.routee;
        self.0.iter_mut().filter(gave).for_each(|bar| bar.count += 1);
    }

    /// Takes the counts from the routees' reports.
    pub(super) fn count_handled(&mut self) {
        self.0.iter_mut().for_each(|bar| bar.count = bar.routee.handled);
    }

    pub(super) fn print(&self, strategy: &str, story: &str) {
        print_line(format_args!("\n{strategy}: {story}"));
        let most = self.0.iter().map(|bar| bar.count).max().unwrap_or_default().max(1);
        for (Bar { node, count, .. }, number) in self.0.iter().zip(1..) {
            let bar = "█".repeat((count * WIDTH).div_ceil(most) as usize);
            print_line(format_args!("  {node}  routee {number}  {count:>3} {bar}"));
        }
    }
}
