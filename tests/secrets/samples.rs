//! Dummy secrets in their usual surroundings. They are generated, so that no scanner takes this
//! file for a leak. The benchmark uses them too.

/// `<a36>` stands for 36 random characters: `a` letters and digits, `u` capitals and digits, `h` hex,
/// `w` those of `a` with `-` and `_`, `b` base64, and `d` digits, which are no secret.
const TEMPLATES: &[&str] = &[
    "ops_eyJ<a200>",
    "AGE-SECRET-KEY-1<u58>",
    "LTAI<a20>",
    "sk-ant-api03-<w93>AA",
    "sk-ant-oat01-<w95>",
    "AKCp<a69>",
    "ATATT3x<w186>",
    "AKIA<u16>",
    "ASIA<u16>",
    "ABSKQmVkcm9ja0FQSUtleS<b100>",
    "aws_secret_access_key = <b40>",
    "\"SecretAccessKey\": \"<b40>\",",
    "IQoJb3JpZ2lu<b600>",
    "AccountName=shop;AccountKey=<b86>==;",
    "Authorization: Basic <a28>",
    "extraheader=AUTHORIZATION: basic <a60>",
    "POSTGRES_PASSWORD: <h40>",
    "Server=db;Password=<h40>;",
    "Authorization: Bearer <h40>",
    "Authorization: token <h40>",
    "bkua_<h40>",
    "CCIPAT_<a22>_<h40>",
    "cio<a32>",
    "dapi<h32>",
    "dop_v1_<h64>",
    "https://discord.com/api/webhooks/<d18>/<w68>",
    "dckr_pat_<w27>",
    "dp.pt.<a43>",
    "figd_<w40>",
    "FlyV1 fm2_<b200>",
    "ghp_<a36>",
    "gho_<a36>",
    "ghs_<a36>",
    "github_pat_<a22>_<a59>",
    "glpat-<w20>",
    "AIza<w35>",
    "ya29.<w120>",
    "GOCSPX-<w28>",
    "1//0<a12><w88>",
    "glsa_<a32>_<h8>",
    "gsk_<a52>",
    "<d14>.atlasv1.<a67>",
    "hvs.<w90>",
    "HRKU-AA<w58>",
    "hf_<a34>",
    "eyJ<w33>.eyJ<w80>.<w43>",
    "lsv2_pt_<h32>_<h10>",
    "lin_api_<a40>",
    "key-<h32>",
    "sk.eyJ<w60>.<w22>",
    "nfp_<a36>",
    "NRAK-<u27>",
    "ntn_<a46>",
    "npm_<a36>",
    "//registry.example.com/:_authToken=<h32>",
    "nvapi-<w64>",
    "sk-proj-<w156>",
    "sk-<a48>",
    "sk-<h32>",
    "sk-or-v1-<h64>",
    "pplx-<a48>",
    "pcsk_<a70>",
    "pscale_pw_<w43>",
    "PMAK-<h24>-<h34>",
    "pul-<h40>",
    "pypi-AgEIcHlwaS5vcmc<w150>",
    "r8_<a37>",
    "rubygems_<h48>",
    "SG.<w22>.<w43>",
    "sntryu_<h64>",
    "shpat_<h32>",
    "xoxb-<d12>-<d13>-<a24>",
    "https://hooks.slack.com/services/T<u9>/B<u10>/<a24>",
    "squ_<h40>",
    "sq0atp-<w22>",
    "sk_live_<a24>",
    "rk_test_<a99>",
    "whsec_<a32>",
    "sbp_<h40>",
    "tskey-auth-<a12>-<a33>",
    "tvly-<a32>",
    "bot<d10>:AA<w33>",
    "SK<h32>",
    "xai-<a80>",
    "postgres://shop:<a12>@db.internal:5432/shop",
    "redis://:<h10>@cache",
    "https://me:<a4>@<a6>@git.example.com/a",
    "https://<h40>@github.com/a/b.git",
    "https://s3.example.com/a?X-Amz-Signature=<h64>",
    "client-key-data: LS0tLS1CRUdJTiBSU0EgUFJJVkFURS<b900>",
    "-----BEGIN RSA PRIVATE KEY-----\n<b64>\n<b64>\n<b64>\n<b10>==\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN OPENSSH PRIVATE KEY-----\r\n<b70>\r\n<b70>\r\n<b24>\r\n-----END OPENSSH PRIVATE KEY-----",
    "-----BEGIN PRIVATE KEY-----\n<b12>\n-----END PRIVATE KEY-----",
    "-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n<b64>\n<b64>\n",
    "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n<b64>\n<b64>\n-----END PGP PRIVATE KEY BLOCK-----",
    r#"{"private_key": "-----BEGIN PRIVATE KEY-----\n<b64>\n<b64>\n<b22>==\n-----END PRIVATE KEY-----\n"}"#,
    "7\t-----BEGIN PRIVATE KEY-----\n8\t<b64>\n9\t<b20>\n10\t-----END PRIVATE KEY-----",
    "+-----BEGIN PRIVATE KEY-----\n+<b64>\n+<b20>\n+-----END PRIVATE KEY-----",
    "KEY=-----BEGIN PRIVATE KEY----- <b64> <b64> <b20> -----END PRIVATE KEY-----",
];

pub struct Sample {
    pub text: String,
    /// What must not be seen of it.
    pub secrets: Vec<String>,
}

impl Sample {
    /// Whether no eight characters in a row of any secret are in `shown`.
    pub fn is_hidden_in(&self, shown: &str) -> bool {
        let pieces = self.secrets.iter().flat_map(|it| it.as_bytes().windows(it.len().min(8)));
        pieces.into_iter().all(|piece| memchr::memmem::find(shown.as_bytes(), piece).is_none())
    }
}

pub fn samples(seed: u64) -> Vec<Sample> {
    const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let mut rng = fastrand::Rng::with_seed(seed);
    let fill = |template: &&str| {
        let mut parts = template.split('<');
        let mut sample = Sample { text: parts.next().unwrap().to_owned(), secrets: Vec::new() };
        for (slot, rest) in parts.map(|part| part.split_once('>').unwrap()) {
            let (kind, length) = slot.split_at(1);
            let alphabet = match kind {
                "a" => LETTERS.to_owned(),
                "u" => LETTERS.to_uppercase(),
                "h" => "0123456789abcdef".to_owned(),
                "w" => format!("{LETTERS}-_"),
                "b" => format!("{LETTERS}+/"),
                _ => "0123456789".to_owned(),
            };
            let draw = |_| char::from(*rng.choice(alphabet.as_bytes()).unwrap());
            let drawn: String = (0..length.parse().unwrap()).map(draw).collect();
            sample.text += &format!("{drawn}{rest}");
            sample.secrets.extend((kind != "d").then_some(drawn));
        }
        sample
    };
    TEMPLATES.iter().map(fill).collect()
}
