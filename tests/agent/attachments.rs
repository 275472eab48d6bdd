//! Files that go to the model, and images that come back.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use belay::protocol::{DoneReason, Image, Op, Prompt};
use image::{GenericImageView, ImageFormat, RgbImage};
use serde_json::json;

use crate::support::{Driver, Scratch, Server, Turn, assert_has, assert_lacks};

fn png(width: u32, height: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    RgbImage::new(width, height).write_to(&mut Cursor::new(&mut bytes), ImageFormat::Png).unwrap();
    bytes
}

#[test]
fn attachments_go_by_their_content_and_are_scaled_listed_saved_and_removed() {
    let scratch =
        Scratch::new().with("x.png", "\u{feff}Only words.\r\n").with("wide", png(9000, 90));
    let server = Server::start(vec![Turn::text("ok"); 2]);
    scratch.run_on(&server, &["agent", "go", "--attach", "x.png", "--attach", "wide"]).exits(0);
    let sent = server.requests()[0].to_string();
    assert_has(&sent, r"x.png:\nOnly words.\n");
    assert_eq!(sent.matches("data:image/png;base64").count(), 1);

    let files = &scratch.run(&["files", "list", "--json"]).exits(0).lines()[0];
    let [words, picture] = [0, 1].map(|at| files[at]["id"].as_str().unwrap());
    assert_has(&scratch.run(&["files", "save", picture]).exits(1).stderr, "as a new file");
    scratch.run(&["files", "save", picture, "small.png"]).exits(0);
    assert_eq!(image::open(scratch.path("small.png")).unwrap().dimensions(), (1568, 16));
    scratch.run(&["files", "remove", words]).exits(0);
    assert_lacks(&scratch.run(&["files", "list"]).exits(0).stdout, "x.png");
    scratch.run_on(&server, &["agent", "--resume"]).exits(0);
    assert_lacks(&server.requests()[1].to_string(), "Only words.");
}

#[test]
fn a_closed_missing_or_broken_attachment_stops_the_prompt() {
    let scratch = Scratch::new()
        .with(".env", "SECRET")
        .with("cut.png", &png(50, 50)[..60])
        .with("zeros", [0; 9]);
    std::os::unix::fs::symlink(".env", scratch.path("notes")).unwrap();
    let server = Server::start(vec![]);
    for (path, cause) in [
        (".env", "sensitive"),
        ("notes", "sensitive"),
        ("../home/belay/conversations.db", "sensitive"),
        ("nothing", "no such file"),
        ("cut.png", "damaged"),
        ("zeros", "not text"),
        (".", "folder"),
    ] {
        assert_has(
            &scratch.run_on(&server, &["agent", "go", "--attach", path]).exits(1).stderr,
            cause,
        );
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_pasted_image_that_the_server_refuses_does_not_spoil_the_conversation() {
    let scratch = Scratch::new();
    let refusal = Turn::http(400, json!({ "error": { "message": "Could not process image" } }));
    let mut driver = Driver::new(&scratch, vec![refusal, Turn::text("ok"), Turn::text("Hello.")]);
    for (bytes, reason) in
        [(b"words".to_vec(), DoneReason::Error), (png(4, 4), DoneReason::Finished)]
    {
        let image =
            Image { media_type: "image/jpeg".into(), base64: BASE64_STANDARD.encode(bytes) };
        driver.send(Op::Prompt(Prompt { images: vec![image], .."look".into() }));
        assert_eq!(driver.finish().reason, reason);
    }
    assert_has(&driver.server.requests()[0].to_string(), "data:image/png");
    assert_eq!(driver.prompt("hi").finish().answer, "Hello.");
    assert_has(&scratch.run(&["files", "list"]).exits(0).stdout, "pasted-");
}

#[test]
fn an_image_is_made_or_changed_into_a_new_file() {
    let (scratch, server) = (Scratch::new().with("cat.png", png(2, 2)), Server::start(vec![]));
    let (made, url) = (BASE64_STANDARD.encode(png(3, 3)), server.url());
    for path in ["/v1/images/generations", "/v1/images/edits"] {
        server.serve(path, json!({ "data": [{ "b64_json": made }] }));
    }
    let parts = json!([{ "text": "Here." }, { "inlineData": { "data": made } }]);
    server.serve(
        "/v1beta/models/g:generateContent",
        json!({ "candidates": [{ "content": { "parts": parts } }] }),
    );
    let image = |line: &str| {
        let line = format!("image {line} -p cat --base-url {url}");
        scratch.run(&line.split(' ').collect::<Vec<_>>())
    };
    for (line, name) in [
        ("generate", "image.png"),
        ("edit cat.png", "cat-edited.png"),
        ("edit cat.png --provider google -m g", "cat-edited-2.png"),
    ] {
        assert_eq!(image(line).exits(0).stdout.trim(), name);
        assert_eq!(std::fs::read(scratch.path(name)).unwrap(), png(3, 3));
    }
    assert_has(&image("edit cat.png -o cat.png").exits(1).stderr, "exists");
    assert_has(&image("generate --provider ollama").exits(1).stderr, "makes no images");
    let received = server.received();
    assert_has(&received[1].headers["content-type"], "multipart/form-data");
    assert_has(&received[2].body.to_string(), &BASE64_STANDARD.encode(png(2, 2)));
    assert_eq!((received.len(), std::fs::read(scratch.path("cat.png")).unwrap()), (3, png(2, 2)));
}
