//! A scripted HTTP server on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Debug, Clone)]
pub struct Request {
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: serde_json::Value,
}

pub struct Reply(TcpStream);

impl Reply {
    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) {
        // The client may have given up, which some tests want.
        let _ = self.0.write_all(bytes.as_ref());
    }

    /// `headers` are whole lines.
    pub fn send(&mut self, status: u16, headers: &str, body: impl AsRef<[u8]>) {
        self.raw(format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n{headers}\r\n", body.as_ref().len()));
        self.raw(body);
    }

    pub fn begin_stream(&mut self) {
        self.raw("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n");
    }

    /// An empty one ends the stream.
    pub fn chunk(&mut self, bytes: impl AsRef<[u8]>) {
        self.raw([format!("{:x}\r\n", bytes.as_ref().len()).as_bytes(), bytes.as_ref(), b"\r\n"].concat());
    }

    pub fn event(&mut self, data: impl std::fmt::Display) {
        self.chunk(format!("data: {data}\n\n"));
    }

    pub fn hang_up(&mut self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> Self {
        Self::start_on(0, answer)
    }

    pub fn start_on(port: u16, answer: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, answer) = (server.seen.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (seen, answer) = (seen.clone(), answer.clone());
                std::thread::spawn(move || {
                    stream.set_nodelay(true).unwrap();
                    let mut reader = BufReader::new(stream.try_clone().unwrap());
                    let mut reply = Reply(stream);
                    while let Some(request) = read_request(&mut reader) {
                        seen.lock().unwrap().push(request.clone());
                        answer(&request, &mut reply);
                    }
                });
            }
        });
        server
    }

    pub fn requests(&self, path_part: &str) -> Vec<Request> {
        self.seen.lock().unwrap().iter().filter(|request| request.path.contains(path_part)).cloned().collect()
    }
}

fn read_request(reader: &mut BufReader<TcpStream>) -> Option<Request> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let headers: BTreeMap<_, _> = lines
        .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned())))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some(Request { path, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
}
