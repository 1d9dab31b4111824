//! Final verdicts as Prometheus metrics.

mod figures;
mod labels;
mod server;

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, registry::Registry};

use self::figures::Figures;
pub use self::server::{Endpoint, parse_address};
use crate::model::Update;

/// The figures of a run, which it adds to and the server reads.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<Mutex<Figures>>);

impl Metrics {
    /// Starts to serve them, for as long as the runtime lasts.
    pub fn serve(endpoint: Endpoint) -> Self {
        let (metrics, mut registry) = (Self::default(), Registry::default());
        registry.register_collector(Box::new(metrics.clone()));
        tokio::spawn(endpoint.serve(registry));
        metrics
    }

    pub fn count(&self, updates: &[Update]) {
        let mut figures = self.figures();
        for update in updates {
            figures.count(update);
        }
    }

    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.figures().encode(&mut encoder)
    }
}
