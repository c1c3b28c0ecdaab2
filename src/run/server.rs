//! A server for the length of one launch. It is either started, watched and stopped by us, or found already running.
//!
//! # A server's launch
//!
//! The server listens on a free loopback port, and gets no request until `/proc` shows that the listener is in its own
//! process tree. `launch-timeout` covers loading and measuring. At the end the server gets SIGTERM, and 10 seconds to
//! stop its own workers. If it has not, its process group gets SIGTERM, and after 10 more seconds the tree gets
//! SIGKILL. A supervisor ends the tree even if `plan` is killed.
//!
//! A server that dies or never gets ready fails its remaining cases, and the campaign goes on. The reason is the error
//! in its log, or else the log's last lines. For vLLM and SGLang, that error is a lack of memory if there is one, and
//! otherwise the first exception that the server did not survive.
//!
//! Ollama sets the times of a model's file, which only the file's owner may do. So it is given a copy, which `plan`
//! makes once in [its cache](commands.md#caches-and-environment-variables) and checks against the pin in every run. On a
//! file system with reflinks, such as Btrfs or XFS, the copy takes no room. If it cannot be made, `plan` says so and
//! gives Ollama the file itself.

use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::Runtime;

use super::context::{self, LaunchContext, ProcessRole, STOP_GRACE};
use super::endpoint;
use super::outcome::LaunchOutcome;
use super::server_metrics::ServerMetrics;
use crate::client::{Endpoint, RequestError};
use crate::engine::{self, Loading};
use crate::format::{Failure, FailureKind, Observed, ProcessExit, Reference};
use crate::process::port::PortListeners;
use crate::process::{self, Capture, Child, clock, stop};
use crate::util::{Error, Result, files};

/// How often a server that is starting is asked whether it is ready.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How often the port may seem to be held by a stranger, a process outside the engine, before the launch fails. Once
/// proves nothing, since the listener may be a child that was born just after we listed the engine's processes.
const STRANGER_SIGHTINGS_FORGIVEN: u32 = 4;

pub struct ServerHandle {
    /// This runs the client's requests.
    runtime: Runtime,
    pub endpoint: Endpoint,
    /// This is `None` for a server that was already running, or that could not be started.
    process: Option<ServerProcess>,
    pub load_ns: Option<u64>,
    /// What the server said about itself once it was ready.
    self_descriptions: Vec<Value>,
    /// This is `None` unless the server publishes metrics.
    metrics: Option<ServerMetrics>,
    /// Why the server cannot be used, or can no longer be.
    pub failure: Option<Failure>,
}

struct ServerProcess {
    child: Child,
    /// Both of its output streams.
    log: Capture,
}

impl ServerHandle {
    /// Starts or finds the launch's server, and waits until it is ready. If it never is, the handle has a `failure`.
    pub fn start(context: &LaunchContext<'_>) -> Result<Self> {
        process::allow_many_connections();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let mut server = Self {
            endpoint: endpoint::of_launch(context)?,
            runtime: runtime.map_err(|cause| Error::invalid(format!("cannot start the client: {cause}")))?,
            process: None,
            load_ns: None,
            self_descriptions: Vec::new(),
            metrics: None,
            failure: None,
        };
        if context.config().remote.is_some() {
            context.start_telemetry(None);
            server.greet_running_server(context)?;
        } else {
            server.launch(context)?;
        }
        if context.config().starts_a_custom_server() && server.failure.is_none() {
            server.greet_running_server(context)?;
            // It chooses its model's name itself. If it lists several, a request under our usual name is left to show.
            if let [only_name] = &server.endpoint.listed_models[..] {
                server.endpoint.model = only_name.clone();
            }
        }
        if server.failure.is_none() {
            server.fetch_self_descriptions(context)?;
            server.endpoint.cache_block_tokens = server.observe(context).cache_block_tokens;
            server.metrics = ServerMetrics::follow(context, &server.endpoint)?;
        }
        Ok(server)
    }

    /// Checks that the server can be reached, and tries to tell from its list of models which engine it is.
    fn greet_running_server(&mut self, context: &LaunchContext<'_>) -> Result<()> {
        let client = self.endpoint.client.clone();
        match self.watch_during(context, client.get(self.endpoint.server.health_route()))? {
            Ok(models) => {
                if let Some(recognised) = engine::recognise(&models) {
                    self.endpoint.server = recognised;
                }
                self.endpoint.listed_models = endpoint::model_names(&models);
            }
            Err(error @ (RequestError::Connect { .. } | RequestError::Certificate { .. })) => {
                self.fail(error.to_failure(&error.to_string(), &[]));
            }
            // Not every server lists its models, and not every key may ask for them.
            Err(_) => {}
        }
        Ok(())
    }

    /// Starts the server's process, waits until it has loaded its model, and notes how long that took.
    fn launch(&mut self, context: &LaunchContext<'_>) -> Result<()> {
        let loading = self.endpoint.server.model_loading_steps(&context.config().settings, context.weights_digest);
        // A server that looks for models in a folder of its own gets a link to ours there, or to its copy.
        if let (Some(link), Some(model)) = (&loading.link, context.start.references.get(&Reference::Model)) {
            let target = context.checked.model_copy(context.config()).map_or(Path::new(model), PathBuf::as_path);
            files::link(target, &context.scratch.path().join(link))?;
        }
        let (log, stderr_pipe) = context::capture_output()?;
        let stdout_pipe = stderr_pipe.try_clone().map_err(context::cannot_capture)?;
        let spawned_ns = clock::now_ns();
        match context.spawn(&context.command, ProcessRole::Engine, stdout_pipe, stderr_pipe) {
            Ok(child) => self.process = Some(ServerProcess { child, log }),
            Err(failure) => self.fail(failure),
        }
        self.wait_for_own_listener(context)?;
        if self.failure.is_some() {
            return Ok(());
        }
        let endpoint = self.endpoint.clone();
        let ready_route = context.config().ready.as_deref().unwrap_or(endpoint.server.health_route());
        match self.watch_during(context, wait_until_loaded(&endpoint, ready_route, &loading, spawned_ns))? {
            Ok(load_ns) if self.failure.is_none() => self.load_ns = Some(load_ns),
            Ok(_) => {}
            Err(reason) => self.fail(Failure::new(FailureKind::Load, reason)),
        }
        Ok(())
    }

    /// Waits until the port is held by one of the engine's own processes, so that no request goes to a stranger.
    fn wait_for_own_listener(&mut self, context: &LaunchContext<'_>) -> Result<()> {
        let port = context.port();
        let mut stranger_sightings = 0;
        while let (Some(process), None) = (&self.process, &self.failure) {
            let engine_pids = process.child.processes();
            if TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
                && let Some(listeners) = PortListeners::find(port, process.child.supervisor_pid())
            {
                if context.command.container.is_some() && listeners.are_all_on_loopback() {
                    let reason = "it listens on the container's own loopback; have it listen on 0.0.0.0, which is \
                                  published on this machine's loopback only";
                    self.fail(Failure::new(FailureKind::Start, reason));
                } else if listeners.all_belong_to(&engine_pids) {
                    return Ok(());
                }
                stranger_sightings += 1;
            }
            if stranger_sightings > STRANGER_SIGHTINGS_FORGIVEN {
                let reason = format!("port {port} is held by a process that is not this engine");
                self.fail(Failure::new(FailureKind::Start, reason));
            }
            self.check_process(context, POLL_INTERVAL)?;
        }
        Ok(())
    }

    /// Asks every route on which this kind of server describes itself. One that fails is left out.
    fn fetch_self_descriptions(&mut self, context: &LaunchContext<'_>) -> Result<()> {
        let client = self.endpoint.client.clone();
        let requests = self.endpoint.server.report_routes().iter().map(|route| client.get(route));
        let responses = self.watch_during(context, futures_util::future::join_all(requests))?;
        self.self_descriptions = responses.into_iter().flatten().collect();
        Ok(())
    }

    /// Ends every request, and keeps the failure unless there has been an earlier one.
    fn fail(&mut self, failure: Failure) {
        self.endpoint.client.abort.raise(&failure.reason);
        self.failure.get_or_insert(failure);
    }

    /// Waits up to `patience` for the process to end. If it has ended or broken a limit, that becomes the failure.
    pub fn check_process(&mut self, context: &LaunchContext<'_>, patience: Duration) -> Result<()> {
        if let Some(failure) = find_failure(context, self.process.as_mut(), patience)? {
            self.fail(failure);
        }
        Ok(())
    }

    /// Notes a failure if a server that was already running no longer takes a connection. Does nothing for a server
    /// that we started, which `check_process` covers.
    pub fn check_connection(&mut self, context: &LaunchContext<'_>) -> Result<()> {
        if self.process.is_some() || self.failure.is_some() {
            return Ok(());
        }
        let client = self.endpoint.client.clone();
        if let Err(cause) = self.watch_during(context, client.check_reachable(CONNECT_TIMEOUT))? {
            self.fail(cause.to_failure(&cause.to_string(), &[]));
        }
        Ok(())
    }

    /// Runs `work` on a thread of its own, so that watching the server takes no time from it. If the server fails
    /// meanwhile, the work's requests are aborted. A signal to `plan` aborts them too, and is returned as the error.
    pub fn watch_during<T: Send>(
        &mut self,
        context: &LaunchContext<'_>,
        work: impl Future<Output = T> + Send,
    ) -> Result<T> {
        let (result, signal) = self.watch_until_signal(context, |runtime| runtime.block_on(work), || Ok(()));
        match signal {
            Some(signal) => Err(self.stop_for(signal)),
            None => Ok(result),
        }
    }

    /// Does as `watch_during`, but after a signal leaves the server up, and returns the work's result beside it.
    /// It calls `meanwhile` again and again, and treats an error from that like a signal.
    pub fn watch_until_signal<T: Send>(
        &mut self,
        context: &LaunchContext<'_>,
        work: impl FnOnce(&Runtime) -> T + Send,
        mut meanwhile: impl FnMut() -> Result<()>,
    ) -> (T, Option<Error>) {
        let Self { runtime, endpoint, process, failure, .. } = self;
        let abort = &endpoint.client.abort;
        let (still_working, work_ended) = mpsc::channel::<()>();
        let mut signal = None;
        let result = std::thread::scope(|scope| {
            let worker = scope.spawn(|| {
                // The channel closes when this is dropped, even in a panic.
                let _still_working = still_working;
                work(runtime)
            });
            while work_ended.recv_timeout(stop::CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                match meanwhile().and_then(|()| find_failure(context, process.as_mut(), Duration::ZERO)) {
                    Ok(None) => {}
                    Ok(Some(found)) => abort.raise(&failure.get_or_insert(found).reason),
                    Err(error) => abort.raise(&signal.get_or_insert(error).message),
                }
            }
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        if let Some(refusal) = endpoint.client.oversized_answer() {
            failure.get_or_insert(refusal.to_failure(&refusal.to_string(), &[]));
        }
        if let Some(ServerProcess { child, .. }) = process {
            // Note which CPUs the engine's threads may run on by now, since it can move them.
            child.observe_cpus();
        }
        (result, signal)
    }

    /// Reads the server's own metrics now, if it has any and has not failed.
    pub fn read_metrics(&mut self, context: &LaunchContext<'_>) {
        if let (Some(metrics), false) = (&mut self.metrics, self.endpoint.client.abort.is_raised()) {
            metrics.read_now(context);
        }
    }

    /// Keeps the server from using any CPU, or lets it go on. One that was already running is left alone.
    pub fn set_paused(&mut self, paused: bool) {
        self.metrics.iter().for_each(|metrics| metrics.set_resting(paused));
        if let Some(process) = &mut self.process {
            process.child.set_paused(paused);
        }
    }

    /// Gives the server time to stop by itself, because a signal is ending the run. Returns that signal.
    pub fn stop_for(&mut self, signal: Error) -> Error {
        if let Some(process) = &mut self.process {
            process.child.stop(STOP_GRACE);
        }
        signal
    }

    /// Returns what has been seen of the server so far, and leaves it up.
    pub fn observe(&self, context: &LaunchContext<'_>) -> Observed {
        let mut observed = Observed::default();
        if let Some(ServerProcess { child, log }) = &self.process {
            let from_log = context.adapter.read_settings_from_log(&log.lines_so_far());
            observed = Observed { cpus: child.cpus.clone(), memory: child.memory.clone(), ..from_log };
        }
        for description in &self.self_descriptions {
            self.endpoint.server.read_report(description, &self.endpoint.model, &mut observed);
        }
        observed.without_unrecordable_counts()
    }

    /// Stops the server, and returns what was seen of it. If it failed, every case of the result has that failure.
    pub fn stop(self, context: &LaunchContext<'_>) -> LaunchOutcome {
        let mut launch = LaunchOutcome { load_ns: self.load_ns, ..LaunchOutcome::default() };
        let mut failure = self.failure;
        self.metrics.iter().for_each(|metrics| metrics.set_resting(true));
        if let Some(ServerProcess { mut child, log }) = self.process {
            let exit = child.stop_program_first(context::grace_after(failure.as_ref()));
            let cpus = child.cpus.take();
            let memory = child.memory.take();
            // The log's pipe closes only once the whole process tree is gone, which dropping the child waits for.
            drop(child);
            let log = log.finish().text;
            if let Some(first_sign) = failure {
                failure = Some(explain_failure(context, first_sign, &exit, &log, self.load_ns));
            }
            launch.observed = Observed { cpus, memory, ..context.adapter.read_settings_from_log(&log) };
            launch.exit = Some(exit);
            launch.logs.push(("log", log));
        }
        for description in &self.self_descriptions {
            self.endpoint.server.read_report(description, &self.endpoint.model, &mut launch.observed);
        }
        launch.outcomes = context.same_outcome_for_all(failure.as_ref());
        launch
    }
}

/// Waits until the server is healthy, and has it load its model if it starts without one. Returns the nanoseconds since
/// `spawned_ns`, less the time for registering the model, which is no part of loading it.
async fn wait_until_loaded(
    endpoint: &Endpoint,
    ready_route: &str,
    loading: &Loading,
    spawned_ns: u64,
) -> std::result::Result<u64, String> {
    let client = &endpoint.client;
    while client.get(ready_route).await.is_err() && !client.abort.is_raised() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    let before_registering_ns = clock::now_ns();
    if let Some(call) = &loading.register {
        client.post(call, Duration::MAX).await?;
    }
    let registering_ns = clock::now_ns() - before_registering_ns;
    if let Some(call) = &loading.load {
        client.post(call, Duration::MAX).await?;
    }
    Ok(clock::now_ns() - spawned_ns - registering_ns)
}

/// Returns a failure if the process ends within `patience`, or the launch has broken a limit. A signal is an error.
fn find_failure(
    context: &LaunchContext<'_>,
    process: Option<&mut ServerProcess>,
    patience: Duration,
) -> Result<Option<Failure>> {
    stop::check()?;
    if let Some(process) = process
        && let Some(exit) = process.child.wait_for(patience)
    {
        return Ok(Some(Failure::new(FailureKind::Crash, format!("the server ended: {exit}"))));
    }
    Ok(context.broken_limit())
}

/// Returns the failure to record, now that the process has ended. A crash is explained from the exit and the log, and
/// any other `first_sign` gets the log's last lines. `load_ns` is `None` if the server never became ready.
fn explain_failure(
    context: &LaunchContext<'_>,
    first_sign: Failure,
    exit: &ProcessExit,
    log: &str,
    load_ns: Option<u64>,
) -> Failure {
    if first_sign.kind != FailureKind::Crash {
        return Failure::new(first_sign.kind, context::with_end_of_log(&first_sign.reason, log));
    }
    let mut failure = context.explain_exit(exit, log);
    // A crash before the server was ready counts as a failure to load.
    if failure.kind == FailureKind::Crash && load_ns.is_none() {
        failure.kind = FailureKind::Load;
    }
    failure
}
