//! A web server on loopback, which is its own proxy too.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    thread,
};

/// `answer` gets a request's lines, and gives the status, the body, and how much of that is sent. A redirection's body
/// is where it leads, and a path with `/mirrored/` gets no commit. Gives the address.
pub fn serve(mut answer: impl FnMut(&[String]) -> (u16, Vec<u8>, usize) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let read = |stream: &TcpStream| -> Vec<String> {
        BufReader::new(stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
    };
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let mut request = read(&stream);
            if request[0].starts_with("CONNECT") {
                stream.write_all(b"HTTP/1.1 200 X\r\n\r\n").unwrap();
                request = read(&stream);
            }
            let (status, body, sent) = answer(&request);
            let header = match status {
                307 => format!("location: {}\r\n", String::from_utf8_lossy(&body)),
                _ if request[0].contains("/mirrored/") => String::new(),
                _ => "x-repo-commit: abc123\r\n".to_owned(),
            };
            let head =
                format!("HTTP/1.1 {status} X\r\n{header}connection: close\r\ncontent-length: {}\r\n\r\n", body.len());
            let _ = stream
                .write_all(&[head.as_bytes(), &body[..if request[0].starts_with("HEAD") { 0 } else { sent }]].concat());
        }
    });
    address
}
