//! The lines of `metrics.jsonl` once more, as TensorBoard's events.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use prost::Message;
use serde_json::Map;

/// TensorBoard reads any file with `tfevents` in its name.
pub const EVENTS_FILE: &str = "events.out.tfevents.espalier";

#[derive(Message)]
struct Event {
    #[prost(double, tag = 1)]
    wall_time: f64,
    #[prost(int64, tag = 2)]
    step: i64,
    #[prost(string, optional, tag = 3)]
    file_version: Option<String>,
    #[prost(message, optional, tag = 5)]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = 1)]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = 1)]
    tag: String,
    #[prost(float, optional, tag = 2)]
    value: Option<f32>,
}

/// A TFRecord: the length and the message, each followed by its masked checksum.
fn record(event: &Event) -> Vec<u8> {
    let checked = |bytes: &[u8]| {
        [bytes, &crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()].concat()
    };
    let message = event.encode_to_vec();
    [checked(&(message.len() as u64).to_le_bytes()), checked(&message)].concat()
}

/// Its clock runs only while the model trains.
pub struct Events {
    origin: f64,
    seconds: f64,
}

impl Events {
    pub fn new(seconds_trained: f64) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { origin: now.as_secs_f64() - seconds_trained, seconds: 0.0 }
    }

    pub fn header(&self) -> Vec<u8> {
        record(&Event { wall_time: self.origin, file_version: Some("brain.Event:2".to_owned()), ..Event::default() })
    }

    pub fn of_line(&mut self, line: &[u8]) -> Result<Vec<u8>> {
        let (mut step, mut values) = (0, Vec::new());
        for (name, value) in serde_json::from_slice::<Map<_, _>>(line)? {
            match (name.as_str(), value.as_f64()) {
                ("step" | "after_step", Some(number)) => step = number as i64,
                ("seconds", Some(seconds)) => self.seconds = seconds,
                ("epoch", _) | (_, None) => {}
                (name, Some(value)) => {
                    let tag = name.strip_prefix("dev_").map_or(format!("train/{name}"), |name| format!("dev/{name}"));
                    values.push(Scalar { tag, value: Some(value as f32) });
                }
            }
        }
        Ok(record(&Event {
            wall_time: self.origin + self.seconds,
            step,
            file_version: None,
            summary: Some(Summary { values }),
        }))
    }
}
