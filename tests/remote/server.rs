//! A web server on loopback with one object, which can be told to misbehave.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

/// What becomes of one request.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Status(u16),
    /// The connection closes after half of the body.
    ShortBody,
    /// The body has the right length and the wrong bytes.
    Garbled,
    /// No reply comes until the client hangs up.
    Stall,
}

#[derive(Default)]
pub(crate) struct State {
    /// Every path has it.
    pub(crate) object: Arc<Vec<u8>>,
    pub(crate) version: u32,
    pub(crate) ignores_ranges: bool,
    /// For the next requests, and then for all.
    pub(crate) faults: VecDeque<Fault>,
    pub(crate) lasting_fault: Option<Fault>,
    pub(crate) requests: usize,
    pub(crate) bytes: usize,
    is_closed: bool,
}

pub(crate) struct Server {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub(crate) fn start(object: Vec<u8>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { object: object.into(), ..State::default() }));
        let server = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !state.lock().unwrap().is_closed) {
                let state = state.clone();
                thread::spawn(move || answer(&stream?, &state));
            }
        });
        server
    }

    pub(crate) fn url(&self, name: &str) -> String {
        format!("http://{}/{name}", self.address)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(mut state) = self.state.lock() {
            state.is_closed = true;
        }
        drop(TcpStream::connect(self.address));
    }
}

fn answer(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let headers: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let range = headers.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));

    let mut state = state.lock().unwrap();
    let (object, len) = (state.object.clone(), state.object.len());
    let fault = state.faults.pop_front().or(state.lasting_fault);
    let (mut status, range) = match range.filter(|_| !state.ignores_ranges) {
        Some((first, last)) => {
            (206, first.parse().unwrap()..len.min(last.parse::<usize>().unwrap() + 1))
        }
        None => (200, 0..len),
    };
    let mut head =
        format!("etag: \"{}\"\r\ncontent-disposition: attachment; filename=é\r\n", state.version);
    (state.requests, state.bytes) = (state.requests + 1, state.bytes + range.len());
    drop(state);

    let mut body = object.get(range.clone()).unwrap_or_default().to_vec();
    match fault {
        Some(Fault::Stall) => return io::copy(&mut stream, &mut io::sink()).map(drop),
        Some(Fault::Status(code)) => (status, body) = (code, b"sorry".into()),
        Some(Fault::Garbled) => body.fill(0xEE),
        _ if status == 206 && range.is_empty() => status = 416,
        _ => {}
    }
    if status == 206 {
        head = format!("{head}content-range: bytes {}-{}/{len}\r\n", range.start, range.end - 1);
    }
    let len = body.len();
    body.truncate(if matches!(fault, Some(Fault::ShortBody)) { len / 2 } else { len });
    let head =
        format!("HTTP/1.1 {status} -\r\n{head}content-length: {len}\r\nconnection: close\r\n\r\n");
    stream.write_all(&[head.as_bytes(), &body].concat())
}
