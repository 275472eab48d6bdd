//! What the redactor hides, and what it leaves.

use std::sync::Arc;

use belay::project::Project;
use belay::secrets::{Redactor, Stream};

use super::samples::samples;
use super::{github_token, private_key};
use crate::support::{Scratch, assert_has, assert_lacks};

fn of_project(scratch: &Scratch) -> Redactor {
    let project = Project::discover(&scratch.project, &[], &[]).unwrap();
    let redactor = Redactor::for_project(Arc::new(project));
    redactor.refresh();
    redactor
}

fn streamed(redactor: &Redactor, pieces: impl Iterator<Item = impl AsRef<[u8]>>) -> String {
    let mut stream = Stream::new(redactor.clone());
    let mut shown = Vec::from_iter(pieces.flat_map(|piece| stream.push(piece.as_ref())));
    shown.extend(stream.finish());
    String::from_utf8(shown).unwrap()
}

#[test]
fn every_shape_is_hidden_whole_and_wherever_a_stream_splits_it() {
    let redactor = Redactor::default();
    assert!(samples(0).len() >= 40);
    for sample in (0..3).flat_map(samples) {
        let text = format!("é said: {} and went on\n", sample.text);
        let whole = redactor.redact(text.clone());
        assert!(sample.is_hidden_in(&whole), "{whole}");
        assert!(whole.starts_with("é said: ") && whole.ends_with(" and went on\n"), "{whole}");
        assert_eq!(whole.lines().count(), text.lines().count());
        assert_eq!(redactor.redact(whole.clone()), whole);
        for size in [1, 7, 50] {
            assert_eq!(streamed(&redactor, text.as_bytes().chunks(size)), whole, "{size}");
        }
    }
}

#[test]
fn placeholders_code_and_ordinary_words_stay() {
    let header = private_key("\n").lines().next().unwrap().to_owned();
    let text = format!(
        "pip install sk-learn-compatible-estimators; task-runner-with-a-long-name-2024
        GITHUB_TOKEN=ghp_{x}; OPENAI_API_KEY=sk-your-openai-api-key-goes-here
        postgres://user:password@localhost https://bob:${{PASSWORD}}@host redis://a:<pw>@b
        https://example.com:8080/@scope/name ssh://git@github.com:22/a.git http://a:%s@b
        Authorization: Bearer $TOKEN, Bearer <token>, a Bearer authentication-scheme-handler
        commit 8685a3c0d5e1f2a3b4c5d6e7f8091a2b3c4d5e6f 123e4567-e89b-12d3-a456-426614174000
        if pem.startswith('{header}'):
            return load_private_key_with_serialization(RSAPrivateKeyWithSerialization)
            pass
        token = sha256Digest2Base64Url(a); password: oauth2ClientPassword, \"NextToken\": \"q8Zx2Lk9Vb4Nm7Rt\"
        arn:aws:secretsmanager:us-west-2:1:secret:MyDatabase-a1b2c3 npm_config_cache hf_hub_download ASIAN",
        x = "x".repeat(36)
    );
    assert_eq!(Redactor::default().redact(text.clone()), text);
}

#[test]
fn the_values_of_sensitive_files_are_known_in_each_syntax() {
    let files = [
        (
            ".env",
            "export STRIPE_KEY=\"dummy-stripe-4242\" # live\r\nPORT=3000\r\n",
            "dummy-stripe-4242",
        ),
        ("api/.env.local", "\u{feff}SESSION=zq8Kx2mN9pLr4vTw # made up", "zq8Kx2mN9pLr4vTw"),
        (".env.db", "DATABASE_URL=mysql://shop:p%40ss-w0rd-9@db/shop", "p@ss-w0rd-9"),
        (".env.phrase", "WALLET_PASSPHRASE='correct horse battery'", "correct horse battery"),
        (".env.hook", "ALERTS=https://hooks.example.com/a/9fK2mQ7xL4pR8sT1", "9fK2mQ7xL4pR8sT1"),
        ("credentials.json", r#"{"n":1,"clientSecret":"dummy\"quoted-77"}"#, "dummy\"quoted-77"),
        ("terraform.tfstate", r#"{"id": "i-1", "result": "u7Hq2Zk9Lm4Xc8Vb"}"#, "u7Hq2Zk9Lm4Xc8Vb"),
        ("config/secrets.yml", "mail:\n  smtp_password: hunter2hunter2\n", "hunter2hunter2"),
        (".netrc", "machine a login bob password n3trc-dummy", "n3trc-dummy"),
        (".pgpass", "db:5432:shop:bob:pgp4ss-dummy", "pgp4ss-dummy"),
        (
            "config/master.key",
            "0f1e2d3c4b5a69788796a5b4c3d2e1f0\n",
            "0f1e2d3c4b5a69788796a5b4c3d2e1f0",
        ),
        (
            ".aws/credentials",
            "[default]\naws_session_token = dummy/session+0042",
            "dummy/session+0042",
        ),
        (".env.cr", "A=1\rTOKEN=old-mac-0042\rB=2\r", "old-mac-0042"),
        (".env.a", "SMTP_PASS=k9$(Qz7!mw2Lp", "k9$(Qz7!mw2Lp"),
        (".env.b", "P2_PASSWORD={Xq7!pLm29vRt}", "{Xq7!pLm29vRt}"),
        (".env.c", "DBPASS=Here!Comes#TheSun", "Here!Comes#TheSun"),
        (".env.d", "VAULT_SECRET_ID=6f1c2d9e-41aa-4b7c-9d10-5e3f", "6f1c2d9e-41aa-4b7c-9d10-5e3f"),
        (".env.e", "A_SECRET=\"first-line-01\nsecond-line-02\"\nB=1", "second-line-02"),
        (".env.f", "DB=\"Server=db;User Id=sa;Password=Winter2024!;\"", "Winter2024!"),
        (".env.g", "JAVA_OPTS=\"-Xmx1g -Ddb.password=Autumn2024!\"", "Autumn2024!"),
        (".env.h", r#"GOOGLE='{"client_secret":"Spring2024!","id":"a"}'"#, "Spring2024!"),
        (".env.i", "B_URL=postgres://app:Zk9Xw/rd77Qa@db:5432/app", "Zk9Xw/rd77Qa"),
        (".env.j", "DB_PASSWORD=${X:-Summer2024!}", "Summer2024!"),
        (".env.k", "API_KEYS=n4Kd8sLq2Wz,p7Rt3vYb6Hm", "p7Rt3vYb6Hm"),
        ("a/secrets.yml", "api_keys:\n  - VtFqAbu8tF7sjEbh\n", "VtFqAbu8tF7sjEbh"),
        ("b/secrets.yml", "db: {password: flow-map-0042, user: x}", "flow-map-0042"),
        (
            "secrets.xml",
            r#"<r><string name="api_key">xml-dummy-0042</string></r>"#,
            "xml-dummy-0042",
        ),
        ("local_settings.py", "DB={'default':{'PASSWORD':'py-dummy-0042'}}", "py-dummy-0042"),
        ("secrets/stripe", "c8Jw2Nf6Bq0Xz4Ud\n", "c8Jw2Nf6Bq0Xz4Ud"),
        ("bob_accessKeys.csv", "Id,Key\nbob,m3Gh7Tc1Vs5Ek9Ay\n", "m3Gh7Tc1Vs5Ek9Ay"),
        ("wp-config.php", "define( 'DB_PASSWORD', 'wp-dummy-8812' );", "wp-dummy-8812"),
        (
            "keys/a.pem",
            &private_key("\n"),
            "UWFkZSB1cCBmb3IgYSB0ZXN0LCBhbmQgbm8ga2V5IG9mIGFueWJvZHkgYXQgYWxs",
        ),
    ];
    let scratch = Scratch::new().with(".gitignore", "*");
    files.iter().for_each(|(path, content, _)| scratch.write(path, content));
    let redactor = of_project(&scratch);
    for (path, _, value) in files {
        let text = format!("Error: {value} was not accepted");
        assert_eq!(redactor.redact(text.clone()), "Error: [redacted] was not accepted", "{path}");
        assert_eq!(streamed(&redactor, text.as_bytes().chunks(2)), redactor.redact(text), "{path}");
    }
}

#[test]
fn plain_settings_are_no_secrets_and_a_word_is_one_only_beside_its_name() {
    let plain = "NODE_ENV=production\nAPI_URL=https://api.example.com/v1\nMAX_TOKENS=4096\n\
        KEY_FILE=/etc/ssl/shop.pem\nOPENAI_API_KEY=lm-studio\nJWT_SECRET=change-me-please\n\
        POSTGRES_PASSWORD=postgres\nMODEL=claude-sonnet-4-5-20250929\nAUTH_ENABLED=true\n\
        CLIENT_ID=a1b2c3d4e5f6a7b8\nSSH_KEY=~/.ssh/id_shop\nAUTH_MODE=email-and-password\n\
        AUTH_BACKEND=django.contrib.auth.backends.ModelBackend\nCACHE_KEY=main\n\
        PASSWORD_HASHER=PBKDF2PasswordHasher\nPASSWORD_TEMPLATE=auth/password_reset.html\n\
        CSRF_COOKIE=csrftoken\nKEY_ENCODING=iso-8859-1\nS3_KEY=reports/2024/q1.csv\n\
        A_TOKEN=${B_TOKEN}\nC_TOKEN=$(pass show c)\nD_TOKEN={{ vault.d }}\nE_TOKEN=<paste it>\n";
    let scratch = Scratch::new()
        .with(".env", format!("{plain}DB_PASSWORD=sunshine\n"))
        .with(
            "locales/password.json",
            r#"{"password": "Enter your word", "token": "authentication"}"#,
        )
        .with("tokens.json", r#"{"key": "primary-500"}"#)
        .with("node_modules/a/.env", "TOKEN=fixture-0001");
    let redactor = of_project(&scratch);
    let readable = format!(
        "{plain}Enter your word for authentication in the sunshine, fixture-0001\nmain\nsunshine\nbg-primary-500"
    );
    assert_eq!(redactor.redact(readable.clone()), readable);
    for text in [".env:13:DB_PASSWORD=sunshine", r#""db_password": "sunshine""#, "sunshine\n"] {
        assert_lacks(&redactor.redact(text.to_owned()), "sunshine");
    }
}

#[test]
fn a_secret_that_a_program_has_shortened_is_hidden() {
    let scratch = Scratch::new().with(".env", "TOKEN=shop_Hq7mZp2LxW9vB4nK8cDTg5Yu7Io0PlMn");
    let text = "assert 'shop_Hq7mZp2LxW9v...Tg5Yu7Io0PlMn' == 'shop_test'";
    let shown = of_project(&scratch).redact(text.to_owned());
    assert_eq!(shown, "assert 'shop_[redacted]...[redacted]' == 'shop_test'");
}

#[test]
fn a_secret_is_learnt_when_it_appears_and_stays_one_when_it_goes() {
    let scratch = Scratch::new().with(".env", "TOKEN=first-0001").with("deep/er/a", "");
    let redactor = of_project(&scratch);
    scratch.write(".env", "TOKEN=other-0002");
    scratch.write("deep/er/.env", "TOKEN=third-0003");
    redactor.refresh();
    assert_eq!(
        redactor.redact("first-0001 other-0002 third-0003".into()),
        ["[redacted]"; 3].join(" ")
    );
}

#[test]
fn a_stream_holds_back_only_what_may_become_a_secret() {
    let mut stream = Stream::new(Redactor::default());
    let mut push = |piece: &str| String::from_utf8(stream.push(piece.as_bytes())).unwrap();
    assert_eq!(push("Listening on port 3000, ready? 漢字"), "Listening on port 3000, ready? 漢字");
    assert_eq!(push(&format!(" use {}", github_token())), " use ");
    assert_has(&push(" now\n"), "[redacted] now\n");
}

#[test]
fn a_value_that_was_shortened_with_an_ellipsis_is_hidden() {
    let phrase = "correct horse battery staple and seven more plain words";
    let redactor = of_project(&Scratch::new().with(".env", format!("DB_PASSWORD='{phrase}'\n")));
    for columns in 15..phrase.len() {
        let shortened = belay::util::text::one_line(&format!("use {phrase}"), columns);
        assert_lacks(&redactor.redact(format!("Wait… {shortened} next")), "correct");
    }
    assert_eq!(redactor.redact("That is correct…".into()), "That is correct…");
}
