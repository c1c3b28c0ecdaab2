//! A scripted HTTP server on loopback.
//!
//! A test gives the server a function that answers each request. The function writes straight to the connection,
//! so it can also stall, cut a reply short or break the protocol.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// A request that the server received.
#[derive(Debug, Clone)]
pub struct Request {
    pub path: String,
    /// The headers, with their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body, or null if it was not JSON.
    pub body: serde_json::Value,
    /// The client's port, which tells its connections apart.
    pub client_port: u16,
}

/// The connection on which a request is answered.
pub struct Reply {
    socket: TcpStream,
    is_open: bool,
    reads_further_requests: bool,
}

impl Reply {
    /// Writes the bytes as they are.
    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) {
        // The client may have given up, which some tests want.
        self.is_open &= self.socket.write_all(bytes.as_ref()).is_ok();
    }

    /// Whether every write so far has succeeded.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Sends a whole response. Each line of `headers` must end with `\r\n`.
    pub fn send(&mut self, status: u16, headers: &str, body: impl AsRef<[u8]>) {
        self.raw(format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n{headers}\r\n", body.as_ref().len()));
        self.raw(body);
    }

    /// Sends the head of a stream of server-sent events. Its body follows through `chunk` and `event`.
    pub fn begin_stream(&mut self) {
        self.raw("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n");
    }

    /// Sends one HTTP chunk. An empty chunk ends the stream.
    pub fn chunk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        let size_line = format!("{:x}\r\n", bytes.len());
        self.raw([size_line.as_bytes(), bytes, b"\r\n"].concat());
    }

    /// Sends one server-sent event in a chunk of its own.
    pub fn event(&mut self, data: impl std::fmt::Display) {
        self.chunk(format!("data: {data}\n\n"));
    }

    /// Closes the connection once the next request has come, without reading that.
    pub fn close_on_next_request(&mut self) {
        let _ = self.socket.peek(&mut [0]);
        self.reads_further_requests = false;
    }

    /// Holds each small write back until the one before has been acknowledged, as a socket does unless told otherwise.
    pub fn wait_for_acknowledgements(&mut self) {
        self.socket.set_nodelay(false).unwrap();
    }

    /// Closes the connection, even in the middle of a response.
    pub fn hang_up(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }
}

/// A server that remembers its requests. It listens until the test process ends.
pub struct Server {
    pub url: String,
    received: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Starts a server on a free port.
    pub fn start(answer: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> Self {
        Self::start_on(0, answer)
    }

    /// Starts a server on the given port. Each connection gets a thread, so `answer` may run several times at once.
    pub fn start_on(port: u16, answer: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> Self {
        Self::listen(port, answer, |serve| drop(std::thread::spawn(serve)))
    }

    /// Starts a server that takes a connection only once the one before has been closed.
    pub fn start_with_one_thread(answer: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> Self {
        Self::listen(0, answer, |serve| serve())
    }

    fn listen(
        port: u16,
        answer: impl Fn(&Request, &mut Reply) + Send + Sync + 'static,
        run: fn(Box<dyn FnOnce() + Send>),
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, received: Arc::default() };
        let received = server.received.clone();
        let answer = Arc::new(answer);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let received = received.clone();
                let answer = answer.clone();
                run(Box::new(move || serve_connection(stream, &received, &*answer)));
            }
        });
        server
    }

    /// Returns the requests so far whose path contains `path_part`. An empty string gives all of them.
    pub fn requests(&self, path_part: &str) -> Vec<Request> {
        let mut requests = self.received.lock().unwrap().clone();
        requests.retain(|request| request.path.contains(path_part));
        requests
    }
}

fn serve_connection(stream: TcpStream, received: &Mutex<Vec<Request>>, answer: &impl Fn(&Request, &mut Reply)) {
    stream.set_nodelay(true).unwrap();
    let mut reader = BufReader::new(stream.try_clone().unwrap());
    let mut reply = Reply { socket: stream, is_open: true, reads_further_requests: true };
    while reply.reads_further_requests
        && let Some(request) = read_request(&mut reader)
    {
        received.lock().unwrap().push(request.clone());
        answer(&request, &mut reply);
    }
}

/// Reads the next request. Returns `None` once the client has closed the connection.
fn read_request(reader: &mut BufReader<TcpStream>) -> Option<Request> {
    let client_port = reader.get_ref().peer_addr().ok()?.port();
    let mut head = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request_line = head.next()?;
    let path = request_line.split(' ').nth(1)?.to_owned();

    let mut headers = BTreeMap::new();
    for line in head {
        if let Some((name, value)) = line.split_once(": ") {
            headers.insert(name.to_lowercase(), value.to_owned());
        }
    }

    let body_length = match headers.get("content-length") {
        Some(length) => length.parse().unwrap(),
        None => 0,
    };
    let mut body = vec![0; body_length];
    reader.read_exact(&mut body).ok()?;
    Some(Request { path, headers, body: serde_json::from_slice(&body).unwrap_or_default(), client_port })
}
