//! Reaching one server over HTTP/1.1. There is no proxy or redirect that could hide time.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, rustls};
use ureq_proto::http::{HeaderMap, Request, header};

use super::abort::AbortSignal;
use super::allowance::LaunchMemory;
use super::connection::{Connection, HttpRequest};
use super::event_loops::EventLoops;
use super::pool::ConnectionPool;
use super::socket::TimedSocket;
use super::{RequestError, ServerAccess};
use crate::engine::ApiCall;
use crate::util::{self, Error, http, json_size, text};

/// This can be short, because a GET only asks a server about itself.
const GET_TIMEOUT: Duration = Duration::from_secs(10);

/// The most bytes that are read of the answer to a call that is not measured. It is enough for two million tokens.
const UNMEASURED_ANSWER_LIMIT: usize = 16 << 20;

/// The most memory that such an answer may take once it is parsed, which can be a hundred times its size.
const PARSED_ANSWER_LIMIT: usize = 128 << 20;

#[derive(Clone)]
pub struct Client {
    host: String,
    port: u16,
    /// The host and any port as the URL has them, for the `Host` header and for messages.
    authority: String,
    /// What takes the place of `/v1` in the routes that start with it.
    api_prefix: String,
    /// What is put in front of every other route.
    root_prefix: String,
    tls: Option<TlsConnector>,
    /// The URL's query with its `?`, which follows every route. It is empty if the URL has none.
    query: String,
    /// The plan's headers, and the one that holds the key.
    headers: HeaderMap,
    /// The refusal of the first unmeasured answer that was too large. All clones share it.
    oversized_answer: Arc<OnceLock<RequestError>>,
    /// What the answers to this client hold. A launch has one client, and all clones share this.
    pub(super) memory: Arc<LaunchMemory>,
    pub(super) pool: Arc<ConnectionPool>,
    pub(super) loops: Arc<EventLoops>,
    pub abort: AbortSignal,
}

impl Client {
    /// Makes a client without connecting. `url` is the base of the server's API, such as `http://127.0.0.1:8000/v1`.
    pub fn new(url: &str, access: &ServerAccess) -> util::Result<Self> {
        let url = http::parse_server_url(url).map_err(|cause| Error::invalid(format!("the url {cause}")))?;
        let host = url.host_str().unwrap_or_default();
        let authority = match url.port() {
            Some(port) => format!("{host}:{port}"),
            None => host.to_owned(),
        };
        let path = url.path().trim_end_matches('/');
        let api_prefix = if path.is_empty() { "/v1" } else { path };
        let tls = if url.scheme() == "https" { Some(access.tls_connector()?) } else { None };
        Ok(Self {
            // A URL has an IPv6 address in brackets, and a socket takes it without.
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port_or_known_default().unwrap_or(80),
            authority,
            api_prefix: api_prefix.to_owned(),
            root_prefix: path.strip_suffix("/v1").unwrap_or(path).to_owned(),
            tls,
            query: url.query().map(|query| format!("?{query}")).unwrap_or_default(),
            headers: access.header_map()?,
            oversized_answer: Arc::default(),
            memory: Arc::new(LaunchMemory::for_this_process()),
            pool: Arc::default(),
            loops: Arc::new(EventLoops::new(1)),
            abort: AbortSignal::default(),
        })
    }

    /// Lets the client spread many requests over this many cores, in place of one.
    pub fn on_cores(self, free_cores: usize) -> Self {
        Self { loops: Arc::new(EventLoops::new(free_cores)), ..self }
    }

    pub async fn connect(&self) -> Result<Connection, RequestError> {
        let began = Instant::now();
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await;
        let socket = stream.and_then(TimedSocket::new).map_err(|cause| self.connect_error(&cause))?;
        let Some(tls) = &self.tls else { return Ok(Connection::new(socket, began.elapsed())) };
        let Ok(server_name) = self.host.clone().try_into() else {
            return Err(format!("`{}` is not a name that TLS can check", self.host).into());
        };
        // Boxing keeps the kilobytes of a TLS handshake's state out of the future of every plain request.
        let encrypted = Box::pin(tls.connect(server_name, socket)).await.map_err(|cause| self.connect_error(&cause))?;
        Ok(Connection::new(encrypted, began.elapsed()))
    }

    /// Opens a connection and closes it again, only to see that the server takes one.
    pub async fn check_reachable(&self, timeout: Duration) -> Result<(), RequestError> {
        self.abort.run_within(timeout, self.connect()).await?;
        Ok(())
    }

    fn connect_error(&self, cause: &std::io::Error) -> RequestError {
        let address = self.authority.clone();
        match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(fault)) => {
                RequestError::Certificate { address, fault: fault.clone() }
            }
            _ => RequestError::Connect { address, cause: cause.to_string() },
        }
    }

    /// Builds a POST of JSON if there is a body, and otherwise a GET.
    pub fn build_request<'b>(&self, route: &str, body: Option<&'b [u8]>) -> Result<HttpRequest<'b>, RequestError> {
        let path = match route.strip_prefix("/v1") {
            Some(rest) => format!("{}{rest}", self.api_prefix),
            None => format!("{}{route}", self.root_prefix),
        };
        let mut head = Request::builder()
            .uri(path + &self.query)
            .header(header::HOST, &self.authority)
            .header(header::USER_AGENT, http::USER_AGENT);
        if let Some(body) = body {
            head = head.method("POST").header(header::CONTENT_TYPE, "application/json");
            head = head.header(header::CONTENT_LENGTH, body.len());
        }
        let mut head = head.body(()).map_err(|cause| http::describe(&cause))?;
        // These replace any header of the same name.
        head.headers_mut().extend(self.headers.clone());
        Ok(HttpRequest { head, body: body.unwrap_or_default() })
    }

    /// Makes a GET that is not measured, and returns the JSON of its response. It may take up to `GET_TIMEOUT`.
    pub async fn get(&self, route: &str) -> Result<Value, RequestError> {
        self.abort.run_within(GET_TIMEOUT, self.fetch_json(route, None)).await
    }

    /// Makes a GET that is not measured, and returns the text of its response. An abort does not end it.
    pub async fn get_text(&self, route: &str) -> Result<String, RequestError> {
        let fetching = async {
            let mut connection = self.connect().await?;
            let response = connection.send(self.build_request(route, None)?).await?;
            let too_large =
                || format!("its answer is larger than {}", text::human_size(UNMEASURED_ANSWER_LIMIT as u64));
            let content = response.whole_body(UNMEASURED_ANSWER_LIMIT).await?.ok_or_else(too_large)?;
            Ok(String::from_utf8_lossy(&content).into_owned())
        };
        AbortSignal::default().run_within(GET_TIMEOUT, fetching).await
    }

    /// Makes a POST that is not measured, and returns the JSON of its response. The error's text names the route.
    pub async fn post(&self, call: &ApiCall, timeout: Duration) -> Result<Value, String> {
        let body = text::to_json(&call.body);
        let response = self.abort.run_within(timeout, self.fetch_json(call.path, Some(body.as_bytes()))).await;
        response.map_err(|cause| format!("{}: {cause}", call.path))
    }

    /// Sends one request on a new connection, and parses its response. One that is empty or not JSON reads as null.
    async fn fetch_json(&self, route: &str, body: Option<&[u8]>) -> Result<Value, RequestError> {
        let mut connection = self.connect().await?;
        // `send` makes an error of any status but 2xx.
        let response = connection.send(self.build_request(route, body)?).await?;
        match response.whole_body(UNMEASURED_ANSWER_LIMIT).await? {
            Some(content) if json_size::parses_within(&content, PARSED_ANSWER_LIMIT) => {
                Ok(serde_json::from_slice(&content).unwrap_or_default())
            }
            Some(_) => Err(self.refuse_answer(route, "would take more memory than", PARSED_ANSWER_LIMIT)),
            None => Err(self.refuse_answer(route, "is larger than", UNMEASURED_ANSWER_LIMIT)),
        }
    }

    /// Ends all requests, so that the refusal is seen even where the caller could do without the answer.
    fn refuse_answer(&self, route: &str, excess: &str, limit: usize) -> RequestError {
        let message = format!("the answer to {route} {excess} the limit of {}", text::human_size(limit as u64));
        let error = self.oversized_answer.get_or_init(|| RequestError::TooLarge(message));
        self.abort.raise(&error.to_string());
        error.clone()
    }

    /// Returns the refusal of an unmeasured answer that was too large, if there has been one.
    pub fn oversized_answer(&self) -> Option<&RequestError> {
        self.oversized_answer.get()
    }
}
