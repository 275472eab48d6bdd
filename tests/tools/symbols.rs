//! What tree-sitter answers, where there is no language server.

use serde_json::json;

use super::Caller;
use crate::support::{Scratch, assert_has, assert_lacks};

#[test]
fn each_language_is_outlined() {
    let cases = [
        (
            "a.rs",
            "\u{feff}const MAX: u8 = 1;\r\nstruct A<T> {\r\n  b: T,\r\n}\r\nimpl<T> A<T> {\r\n  \
             pub fn go(\r\n    &self,\r\n  ) -> u8 { 1 }\r\n}\r\n",
            "1 const MAX: u8 = 1\n2-4 struct A<T>\n  3 b: T\n5-9 impl<T> A<T>\n  6-8 pub fn go(&self) -> u8",
        ),
        (
            "a.py",
            "MAX = 1\nclass A(B):\n    @cache\n    def größe(self):\n        # why\n        x = 1\n",
            "1 MAX = 1\n2-6 class A(B)\n  4-6 def größe(self)",
        ),
        (
            "a.js",
            "export const go = (a) => {\n  const b = 1;\n};\nclass A { run() {} }\nexports.f = function () {};\n",
            "1-3 go = (a) =>\n4 class A\n  4 run()\n5 exports.f = function () {}",
        ),
        (
            "a.ts",
            "type Id = string;\nenum E { A }\ninterface I { go(): void }\nexport function f(): Id {}\n",
            "1 type Id = string\n2 enum E\n3 interface I\n  3 go(): void\n4 function f(): Id",
        ),
        ("a.tsx", "const App = () => <p>hi</p>;\n", "1 App = () => <p>hi</p>"),
        (
            "a.go",
            "package a\nconst Max = 1\ntype A struct {\n\tB int\n}\nfunc (a *A) Go() int { return 1 }\n",
            "2 Max = 1\n3-5 A struct\n  4 B int\n6 func (a *A) Go() int",
        ),
        (
            "A.java",
            "class A {\n  int b;\n  @Override\n  public void go() {}\n}\nrecord R(int x) {}\n",
            "1-5 class A\n  2 int b\n  4 public void go()\n6 record R(int x)",
        ),
        (
            "a.c",
            "#define MAX 1\ntypedef int id;\nstatic char **go(int a) {\n  return 0;\n}\n",
            "1 #define MAX 1\n2 typedef int id\n3-5 static char **go(int a)",
        ),
        (
            "a.cpp",
            "namespace n {\nclass A {\n  int go();\n};\nint A::go() { return 1; }\n}\n",
            "1-6 namespace n\n  2-4 class A\n    3 int go()\n  5 int A::go()",
        ),
        ("a.sh", "MAX=1\ngo() {\n  local a=1\n}\n", "1 MAX=1\n2-4 go()"),
    ];
    let scratch = cases.iter().fold(Scratch::new(), |all, (name, text, _)| all.with(name, text));
    let mut agent = Caller::new(&scratch);
    let outlines = cases.map(|(name, ..)| agent.call("list_symbols", json!({ "path": name })));
    assert_eq!(outlines, cases.map(|(.., outline)| outline));
}

#[test]
fn a_file_without_an_outline_says_why_and_a_long_one_is_cut() {
    let many: String = (0..4000).map(|n| format!("def function_{n}(): target()\n")).collect();
    let scratch = Scratch::new()
        .with("min.js", "function a(){}".repeat(2000))
        .with("blob.c", b"\0\x01")
        .with("a.rb", "def a; end")
        .with("many.py", many);
    let mut agent = Caller::new(&scratch);
    for (path, why) in [("min.js", "minified"), ("blob.c", "binary"), ("a.rb", "only Rust")] {
        assert_has(&agent.error("list_symbols", json!({ "path": path })), why);
        assert_has(&agent.error("get_diagnostics", json!({ "path": path })), why);
    }
    assert_has(&agent.cut("list_symbols", json!({ "path": "many.py" })), "grep_search");
    let place = json!({ "path": "many.py", "line": 1, "symbol": "target" });
    assert_has(&agent.cut("find_references", place), "4000 places");
}

#[test]
fn names_are_followed_through_code_but_not_comments_or_strings() {
    let scratch = Scratch::new().with("cart.py", "def total():\n    return 1  # total\n").with(
        "main.py",
        "import cart\nprint('é total', cart.total())\nx = 'total'\nsubtotal = 1\n",
    );
    let mut agent = Caller::new(&scratch);
    let place = json!({ "path": "main.py", "line": 2, "symbol": "cart.total()" });
    let definition = agent.call("go_to_definition", place.clone());
    assert_has(&definition, "cart.py:1:def total():\n[Matched by name with tree-sitter: ");
    let uses = agent.call("find_references", place);
    assert_has(&uses, "main.py:2:print('é total', cart.total())\ncart.py:1:def total():\n[");
    let far = json!({ "path": "main.py", "line": 40, "symbol": "subtotal" });
    assert_has(&agent.error("go_to_definition", far), "nearest is on line 4");
}

#[test]
fn an_edit_is_told_of_the_syntax_errors_that_it_made_and_no_others() {
    let scratch = Scratch::new().with("a.rs", "fn old() { let a = 1 }\n\nfn b() { go(); }\n");
    let mut agent = Caller::new(&scratch);
    let changes = agent.0.services().problem_changes();
    let edit = |old, new| json!({ "path": "a.rs", "old_text": old, "new_text": new });
    assert_lacks(&agent.call("edit_file", edit("fn old", "\nfn old")), "error");
    let broken = agent.call("edit_file", edit("go();", "go(;"));
    assert_has(&broken, "New syntax errors, by tree-sitter:\na.rs:4: error: ");
    assert_lacks(&broken, "a.rs:2");
    let lines: Vec<_> = agent.0.services().problems().iter().map(|it| it.line).collect();
    assert_eq!((lines, changes.has_changed().unwrap()), (vec![2, 4], true));
    assert_has(&agent.call("get_diagnostics", json!({ "path": "a.rs" })), "[Syntax only");

    scratch.write("a.rs", "fn fine() {}\n");
    assert_has(&agent.call("get_problems", json!({})), "No problems.");
    assert_eq!(agent.0.services().problems(), []);
}

#[test]
fn problems_are_sought_in_uncommitted_files() {
    let scratch =
        Scratch::new().with("old.py", "def (\n").committed().with("src/new.py", "x = (\n");
    let mut agent = Caller::new(&scratch);
    let problems = agent.call("get_problems", json!({}));
    assert_has(&problems, "src/new.py:1: error: syntax error");
    assert_lacks(&problems, "old.py");
    (0..45).for_each(|n| scratch.write(&format!("{n}.py"), "x = 1\n"));
    assert_has(&agent.cut("get_problems", json!({})), "6 more were not checked");
}
