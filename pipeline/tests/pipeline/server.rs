//! A web server on loopback, which is its own proxy too.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    thread,
};

/// `answer` gets a request's lines, and gives the status, the body, and how much of that is sent. Gives the address.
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
            let head = format!(
                "HTTP/1.1 {status} X\r\nx-repo-commit: abc123\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            let _ = stream
                .write_all(&[head.as_bytes(), &body[..if request[0].starts_with("HEAD") { 0 } else { sent }]].concat());
        }
    });
    address
}
