//! Reading a server's Prometheus metrics as one more source of telemetry.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::runtime::Runtime;

use super::context::LaunchContext;
use super::endpoint;
use crate::client::{Client, Endpoint};
use crate::engine::prometheus;
use crate::telemetry::{ReadingValues, TelemetrySource};
use crate::util::{Error, Result};

#[derive(Clone)]
pub struct ServerMetrics {
    client: Client,
    route: &'static str,
    /// This is not the runtime that times requests.
    runtime: Arc<Runtime>,
    /// Whether the server is paused or being stopped, and so is not asked.
    is_resting: Arc<AtomicBool>,
}

impl ServerMetrics {
    /// Begins to read the metrics of a server that is ready. Returns `None` if it has none. Those of a running server
    /// are read only where the plan says, and telemetry then says why if they are absent.
    pub fn follow(context: &LaunchContext<'_>, server: &Endpoint) -> Result<Option<Self>> {
        let running = context.config().remote.as_ref();
        let (client, route) = match (running, server.server.metrics_route()) {
            (None, Some(route)) => (server.client.clone(), route),
            (Some(running), _) if running.metrics_url.is_some() => (endpoint::metrics_client(context, running)?, ""),
            _ => return Ok(None),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| Error::invalid(format!("cannot start the client: {cause}")))?;
        let metrics = Self { client, route, runtime: Arc::new(runtime), is_resting: Arc::default() };
        if running.is_none() && !metrics.is_published() {
            return Ok(None);
        }
        if let Some(sampler) = context.sampler.get() {
            sampler.follow_server(metrics.clone());
        }
        Ok(Some(metrics))
    }

    /// A server may publish its series only once it has had a request, so a page without any is enough.
    fn is_published(&self) -> bool {
        self.runtime.block_on(self.client.get_text(self.route)).is_ok_and(|page| prometheus::is_metrics_page(&page))
    }

    pub fn read_now(&mut self, context: &LaunchContext<'_>) {
        if let Some(sampler) = context.sampler.get() {
            sampler.read_server_now(self);
        }
    }

    pub fn set_resting(&self, is_resting: bool) {
        self.is_resting.store(is_resting, Ordering::Relaxed);
    }
}

impl TelemetrySource for ServerMetrics {
    fn read(&mut self, _processes: &[i32], values: &mut ReadingValues) -> std::result::Result<(), String> {
        if self.is_resting.load(Ordering::Relaxed) {
            return Ok(());
        }
        let page = self.runtime.block_on(self.client.get_text(self.route)).map_err(|cause| cause.to_string())?;
        if !prometheus::is_metrics_page(&page) {
            return Err("the page has no metrics of vLLM, SGLang or llama.cpp".to_owned());
        }
        for (series, value) in prometheus::read_series(&page) {
            values.set(series, value);
        }
        Ok(())
    }
}
