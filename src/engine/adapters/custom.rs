//! The adapter for a server of the user's own, which speaks the OpenAI API and is started by the plan's `command`.

use serde_json::Value;

use super::openai::OpenAi;
use crate::engine::{Adapter, ApiCall, CacheControl, CommandBuilder, Layout, RequestSpec, Server};
use crate::format::{CUSTOM_KIND, Observed, Setting, Settings};

pub struct Custom;

impl Adapter for Custom {
    fn kind(&self) -> &'static str {
        CUSTOM_KIND
    }

    /// Lists no files, because the plan names them.
    fn build_layout(&self) -> Layout {
        Layout::default()
    }

    fn is_started_by_plan(&self) -> bool {
        true
    }

    fn loads_model_from_folder(&self) -> bool {
        true
    }

    fn server(&self) -> &dyn Server {
        self
    }
}

/// Once it is up, it is spoken to like any server that was already running.
impl Server for Custom {
    /// Adds no words. The compiler puts in those of the plan's `command`, and consumes the settings that they name.
    fn build_command(&self, builder: &mut CommandBuilder<'_>) {
        builder.unconsumed_reason = "its command does not name it in braces";
        // These settings are sent in each request.
        builder.accept_without_flags(&[Setting::Thinking, Setting::ReasoningEffort]);
    }

    fn health_route(&self) -> &'static str {
        OpenAi.health_route()
    }

    fn report_routes(&self) -> &'static [&'static str] {
        OpenAi.report_routes()
    }

    fn read_report(&self, report: &Value, model: &str, observed: &mut Observed) {
        OpenAi.read_report(report, model, observed);
    }

    fn tokenize_call(&self, model: &str, text: &str, add_special_tokens: bool) -> Option<ApiCall> {
        OpenAi.tokenize_call(model, text, add_special_tokens)
    }

    fn prompt_cache_control(&self, settings: &Settings) -> CacheControl {
        OpenAi.prompt_cache_control(settings)
    }

    fn generation_call(&self, spec: &RequestSpec<'_>) -> ApiCall {
        OpenAi.generation_call(spec)
    }
}
