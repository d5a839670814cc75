//! The demo's bar charts.

use crate::cli::exit::print_line;
use crate::echo::EchoReply;
use crate::reports::RouteeReport;

const WIDTH: u64 = 40;

/// A chart with one bar for each routee, which shows how many requests the routee has handled.
pub(super) struct Chart(Vec<Bar>);

/// One routee's bar. `node` is the name that the demo shows for the routee's node.
struct Bar {
    node: String,
    routee: RouteeReport,
    count: u64,
}

impl Chart {
    /// Creates a chart with empty bars, from each routee and the name of its node.
    pub(super) fn new(routees: impl Iterator<Item = (String, RouteeReport)>) -> Self {
        let mut bars: Vec<_> =
            routees.map(|(node, routee)| Bar { node, routee, count: 0 }).collect();
        bars.sort_by(|one, other| one.node.cmp(&other.node));
        Self(bars)
    }

    /// Adds one to the bar of the routee that sent `reply`.
    pub(super) fn count_reply(&mut self, reply: &EchoReply) {
        for bar in &mut self.0 {
            if bar.routee.node == reply.node && bar.routee.path == reply.routee {
                bar.count += 1;
            }
        }
    }

    /// Sets each bar to the number of handled messages in its routee's report.
    pub(super) fn count_handled(&mut self) {
        for bar in &mut self.0 {
            bar.count = bar.routee.handled;
        }
    }

    pub(super) fn print(&self, strategy: &str, caption: &str) {
        print_line(format_args!("\n{strategy}: {caption}"));
        let max_count = self.0.iter().map(|bar| bar.count).max().unwrap_or_default().max(1);
        for (Bar { node, count, .. }, number) in self.0.iter().zip(1..) {
            let bar = "█".repeat((count * WIDTH).div_ceil(max_count) as usize);
            print_line(format_args!("  {node}  routee {number}  {count:>3} {bar}"));
        }
    }
}
