//! Any user can choose a process's name, and any number of them.

use signal_trace_tests::Lab;

use crate::exporter::{Exporter, overrun, stop_junk};

#[test]
fn ten_thousand_names_are_counted_and_crowd_out_no_failing_service() {
    let lab = Lab::open();
    let exporter = Exporter::start(&lab, "--grace 1s");
    stop_junk(&lab, 10_000);
    let scrape = exporter.after_stops(10_000);
    assert_eq!(scrape.values("stops_total").len(), 101);
    scrape.assert(r#"stops_total{service="(other)""#, &[9_900]);
    assert!(scrape.0.len() < 256 << 10, "{} bytes", scrape.0.len());

    // It takes the place of one name, and that name's stop goes with it.
    overrun(&lab);
    let own = r#"findings_total{service="server",finding="grace-overrun""#;
    signal_trace_tests::until("the overrun", || exporter.scrape().sum(own) == 1);
    assert_eq!(exporter.after_stops(10_000).values("stops_total").len(), 101);
}
