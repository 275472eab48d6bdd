//! Reading what is not plain text, and editing notebooks.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Caller;
use crate::support::{Driver, Scratch, Turn, assert_has, assert_lacks};

fn picture(format: image::ImageFormat) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// A PDF with a page for each content stream. It lacks the table of offsets, which readers rebuild.
fn pdf(pages: &[&str]) -> String {
    let kids = String::from_iter((0..pages.len()).map(|page| format!("{} 0 R ", 10 + 2 * page)));
    let mut file = format!(
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n\
         2 0 obj <</Type/Pages/Kids[{kids}]/Count {}>> endobj\n\
         3 0 obj <</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>> endobj\n",
        pages.len()
    );
    for (id, content) in (10..).step_by(2).zip(pages) {
        file += &format!(
            "{id} 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {0} 0 R\
             /Resources<</Font<</F 3 0 R>>>>>> endobj\n{0} 0 obj <</Length {1}>>\nstream\n{content}\nendstream endobj\n",
            id + 1,
            content.len()
        );
    }
    file + "trailer <</Root 1 0 R>>\n%%EOF\n"
}

const FIRST_PAGE: &str =
    r"BT /F 12 Tf 50 700 Td [(Caf\351)-300(me)20(nu)] TJ 0 -14 Td (Tea: 3) Tj ET";

fn notebook() -> Value {
    let plot = json!({ "output_type": "display_data", "data": { "image/png": "QUJD".repeat(9000), "text/plain": ["<Figure>"] } });
    let printed = json!({ "output_type": "stream", "name": "stdout", "text": ["\u{1b}[1m3\n"] });
    json!({
        "cells": [
            { "cell_type": "markdown", "id": "intro", "metadata": {}, "source": ["# Café"] },
            { "cell_type": "code", "id": "sum", "metadata": {}, "outputs": [printed, plot], "source": ["a = \"x\"\n", "print(1 + 2)"] },
            { "cell_type": "code", "id": "end", "metadata": {}, "outputs": [], "source": "a = \"x\"" },
        ],
        "metadata": { "kernel": "python3" },
        "nbformat": 4,
        "nbformat_minor": 5,
    })
}

/// The ways in which programs save a notebook.
fn saved(notebook: &Value) -> [String; 3] {
    let pretty = format!("{notebook:#}\n");
    [pretty.replace("  ", " "), pretty.replace('\n', "\r\n"), notebook.to_string()]
}

#[test]
fn an_image_reaches_the_model_from_a_read_and_from_a_mention() {
    let (png, jpeg) = (picture(image::ImageFormat::Png), picture(image::ImageFormat::Jpeg));
    let scratch =
        Scratch::new().with("a.png", &png).with("b c.dat", &jpeg).with("cut.png", &png[..40]);
    let mut driver = Driver::yolo(
        &scratch,
        vec![Turn::call("view_image", json!({ "path": "a.png" })), Turn::text("ok")],
    );
    driver.prompt("Compare with @\"b c.dat\"").finish();
    assert_has(
        &driver.server.requests()[0].to_string(),
        &format!("image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg)),
    );
    assert_has(
        &driver.last_request(),
        &format!("image/png;base64,{}", BASE64_STANDARD.encode(png)),
    );
    assert_has(&Caller::new(&scratch).error("read_file", json!({ "path": "cut.png" })), "damaged");
}

#[test]
fn a_pdf_is_read_as_words_and_lines() {
    let file = pdf(&[FIRST_PAGE, "0 0 9 9 re f", "BT /F 9 Tf (The end) Tj ET"]);
    let scratch = Scratch::new().with("a.pdf", file).with("broken.pdf", "%PDF-1.4\nnothing");
    let mut agent = Caller::new(&scratch);
    let whole = "1\t[Page 1 of 3]\n2\tCafé menu\n3\tTea: 3\n4\t[Page 2 of 3 has no text. It may be a picture]\n\
        5\t[Page 3 of 3]\n6\tThe end";
    assert_eq!(agent.call("read_file", json!({ "path": "a.pdf" })), whole);
    assert_eq!(
        agent.call("Read", json!({ "file_path": "a.pdf", "pages": "3" })),
        "1\t[Page 3 of 3]\n2\tThe end"
    );
    assert_has(
        &agent.error("Read", json!({ "file_path": "a.pdf", "pages": "4-5" })),
        "only 3 pages",
    );
    assert_has(&agent.error("read_file", json!({ "path": "broken.pdf" })), "invalid PDF");

    let mut driver = Driver::yolo(&scratch, vec![Turn::text("ok")]);
    driver.prompt("What does @a.pdf say?").finish();
    assert_has(&driver.last_request(), "Café menu");
}

#[test]
fn a_notebook_is_read_as_cells_without_its_pictures() {
    let scratch =
        Scratch::new().with("a.ipynb", notebook().to_string()).with("bad.ipynb", "{\"cells\": [");
    let mut agent = Caller::new(&scratch);
    let cells = "1\t[Cell 1: markdown]\n2\t# Café\n3\t[Cell 2: code]\n4\ta = \"x\"\n5\tprint(1 + 2)\n6\t[Output] 3\n\
        7\t[Output] <Figure>\n8\t[Output] (image/png, not shown)\n9\t[Cell 3: code]\n10\ta = \"x\"";
    assert_eq!(agent.call("read_file", json!({ "path": "a.ipynb" })), cells);
    assert_eq!(
        agent.call("grep_search", json!({ "pattern": "print|QUJD" })),
        "a.ipynb:5:print(1 + 2)"
    );
    assert_has(
        &agent.error("write_file", json!({ "path": "a.ipynb", "content": "x" })),
        "edit_notebook",
    );
    assert_eq!(agent.call("read_file", json!({ "path": "bad.ipynb" })), "1\t{\"cells\": [");
}

#[test]
fn an_edit_of_a_cell_changes_only_its_source_and_keeps_the_layout() {
    let scratch = Scratch::new();
    let mut agent = Caller::new(&scratch);
    let edit =
        |old: &str, new: &str| json!({ "path": "a.ipynb", "old_text": old, "new_text": new });
    let patch = "*** Begin Patch\n*** Update File: a.ipynb\n-# Café\n+# Tea\n@@\n print(1 + 2)\n+b\n*** End Patch";
    type Change = fn(&mut Value);
    let cases: [(&str, Value, Change); 7] = [
        ("edit_file", edit("\"x\"\nprint", "\"é\"\nb\nprint"), |it| {
            it["cells"][1]["source"] = json!(["a = \"é\"\n", "b\n", "print(1 + 2)"])
        }),
        ("edit_notebook", json!({ "path": "a.ipynb", "cell": "sum", "kind": "markdown" }), |it| {
            it["cells"][1]["cell_type"] = "markdown".into();
            it["cells"][1].as_object_mut().unwrap().shift_remove("outputs");
        }),
        ("edit_file", edit("python3", "python4"), |it| it["metadata"]["kernel"] = "python4".into()),
        ("apply_patch", json!({ "input": patch }), |it| {
            it["cells"][0]["source"] = json!(["# Tea"]);
            it["cells"][1]["source"] = json!(["a = \"x\"\n", "print(1 + 2)\n", "b"]);
        }),
        (
            "NotebookEdit",
            json!({ "notebook_path": "a.ipynb", "cell_id": "end", "new_source": "c" }),
            |it| it["cells"][2]["source"] = "c".into(),
        ),
        ("edit_notebook", json!({ "path": "a.ipynb", "cell": 1, "mode": "delete" }), |it| {
            _ = it["cells"].as_array_mut().unwrap().remove(0)
        }),
        ("edit_notebook", json!({ "path": "a.ipynb", "cell": "cell-2", "mode": "delete" }), |it| {
            _ = it["cells"].as_array_mut().unwrap().pop()
        }),
    ];
    for (tool, arguments, change) in cases {
        let mut expected = notebook();
        change(&mut expected);
        for (before, after) in saved(&notebook()).into_iter().zip(saved(&expected)) {
            scratch.write("a.ipynb", before);
            assert_lacks(&agent.call(tool, arguments.clone()), "QUJD");
            assert!(scratch.read("a.ipynb") == after, "{arguments}");
        }
    }
    scratch.write("a.ipynb", notebook().to_string());
    assert_has(&agent.error("edit_file", edit("a = \"x\"", "b")), "the cells 2, 3");
    assert_has(&agent.error("edit_file", edit("print(1 + 3)", "b")), "print(1 + 2)");
    assert_has(
        &agent.error("edit_file", edit("[Cell 3: code]", "")),
        "within the source of one cell",
    );
    assert_has(&agent.error("edit_file", edit("\"nbformat\":4,", "4")), "break the notebook");
    assert_eq!(scratch.read("a.ipynb"), notebook().to_string());
}

#[test]
fn a_new_cell_is_valid_and_laid_out_as_the_others_are() {
    let scratch = Scratch::new();
    let mut agent = Caller::new(&scratch);
    for (start, cell, index) in [
        (notebook(), json!("sum"), 2),
        (notebook(), Value::Null, 0),
        (json!({ "cells": [], "nbformat_minor": 5 }), Value::Null, 0),
    ] {
        for (layout, before) in saved(&start).into_iter().enumerate() {
            scratch.write("a.ipynb", before);
            agent.call(
                "edit_notebook",
                json!({ "path": "a.ipynb", "cell": cell, "mode": "insert", "source": "x\ny" }),
            );
            let after: Value = serde_json::from_str(&scratch.read("a.ipynb")).unwrap();
            let id = after["cells"][index]["id"].as_str().unwrap();
            let new = json!({ "cell_type": "code", "execution_count": null, "id": id, "metadata": {}, "outputs": [], "source": ["x\n", "y"] });
            let mut expected = start.clone();
            expected["cells"].as_array_mut().unwrap().insert(index, new);
            assert!(scratch.read("a.ipynb") == saved(&expected)[layout]);
        }
    }
}
