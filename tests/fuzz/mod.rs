//! Every seed, and every input that once broke a parser, through its target.

mod targets;

#[test]
fn each_parser_keeps_its_promises_on_the_corpus() {
    for (name, target) in targets::ALL {
        let folder = format!("{}/tests/fuzz/corpus/{name}", env!("CARGO_MANIFEST_DIR"));
        let files: Vec<_> =
            std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
        assert!(!files.is_empty());
        for file in files {
            println!("{}", file.display());
            target(&std::fs::read(file).unwrap());
        }
    }
}
