//! The Language Server Protocol's framing: a `Content-Length` header, a blank line, and JSON.

use std::io;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};

const MAX_MESSAGE: usize = 32 << 20;

pub async fn write(input: &mut Sender, message: &Value) -> io::Result<()> {
    let body = message.to_string();
    input.write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await
}

pub async fn read(output: &mut BufReader<Receiver>) -> Result<Value> {
    let mut length = None;
    let mut headers = output.take(4096);
    loop {
        let mut line = String::new();
        ensure!(headers.read_line(&mut line).await? > 0, "its headers do not end");
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => {
                length = value.trim().parse::<usize>().ok();
            }
            None if line.trim().is_empty() => break,
            _ => {}
        }
    }
    let length = length.context("a message has no length")?;
    ensure!(length <= MAX_MESSAGE, "a message is too long");
    let mut body = vec![0; length];
    output.read_exact(&mut body).await?;
    Ok(serde_json::from_slice(&body)?)
}
