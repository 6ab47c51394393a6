//! A kernspec worker that runs formulas on Burn. `docs/workers.md` has the protocol.

mod device;
mod elementwise;
mod evaluate;
mod library;
mod memory;
mod protocol;
mod structure;
mod value;

use std::io::{self, BufRead, BufReader, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;
use std::{process, thread};

use serde_json::{Value as Json, json};

use protocol::Request;

/// Answers requests until the engine closes the socket.
pub fn serve() -> io::Result<()> {
    let mut socket = protocol::socket()?;
    let (mut incoming, (sender, requests)) = (BufReader::new(socket.try_clone()?), mpsc::channel());
    // A separate thread reads the socket, so that the worker exits with the engine even while a kernel hangs.
    thread::spawn(move || {
        while next_request(&mut incoming).is_ok_and(|request| sender.send(request).is_ok()) {}
        process::exit(0)
    });
    panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    let mut opened = None;
    for (request, mut buffers) in requests {
        let answer = panic::catch_unwind(AssertUnwindSafe(|| match (request, &opened) {
            (Request::Open { backend, setup }, _) => match device::open(&backend, setup.index) {
                Ok((device, description)) => {
                    opened = Some(device);
                    json!({ "opened": description })
                }
                Err(message) => fault("absent", &message),
            },
            (Request::Evaluate(formula), Some(device)) => {
                evaluate::run(&formula, device, &mut buffers);
                json!({ "launched": {} })
            }
            (Request::Evaluate(_), None) => fault("crash", "no device is open"),
        }));
        let answer = answer.unwrap_or_else(|_| fault("crash", "Burn panicked"));
        socket.write_all(format!("{answer}\n").as_bytes())?;
        if answer.get("launched").is_some() {
            socket.write_all(&buffers.concat())?;
        }
    }
    Ok(())
}

fn fault(kind: &str, message: &str) -> Json {
    json!({ "fault": { "kind": kind, "message": message } })
}

fn next_request(stream: &mut impl BufRead) -> io::Result<(Request, Vec<Vec<u8>>)> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    let request: Request = serde_json::from_str(&line)?;
    let sizes = if let Request::Evaluate(formula) = &request { &formula.sizes[..] } else { &[] };
    let mut buffers: Vec<Vec<u8>> = sizes.iter().map(|&size| vec![0; size]).collect();
    buffers.iter_mut().try_for_each(|buffer| stream.read_exact(buffer))?;
    Ok((request, buffers))
}
