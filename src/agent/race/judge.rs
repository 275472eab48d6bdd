//! `--judge`: a model's opinion of the attempts. It is shown beside the ranking, and changes none of it.

use crate::agent::env::Env;
use crate::agent::{Drafter, Selection};
use crate::git::DraftRequest;
use crate::project::diff::Diff;
use crate::protocol::Offer;
use crate::util::{blocking, text};

/// The most bytes of diffs that the judge gets, which the attempts share equally.
const MAX_DIFFS: usize = 60 << 10;

/// Asks `judge`, which is not told who made which attempt. A judge that fails costs only its opinion.
pub async fn opinion(env: &Env, judge: &Selection, task: &str, offers: &[Offer]) -> Option<String> {
    let (task, mut offers, redactor) =
        (task.to_owned(), offers.to_vec(), env.services.redactor.clone());
    offers.sort_by_key(|offer| offer.attempt.as_ref().map(|attempt| attempt.number));
    let request = blocking(move || {
        let describe = |offer: &Offer| {
            let attempt = offer.attempt.as_ref()?;
            let diff = redactor.redact(diff_of(offer));
            let shown = text::head(&diff, MAX_DIFFS / offers.len());
            let cut = if shown.len() < diff.len() { "\n[The rest is left out]" } else { "" };
            Some(format!(
                "\n\n# Attempt {}: {}\n\n{shown}{cut}",
                attempt.number,
                attempt.standing()
            ))
        };
        let material = format!(
            "# The task\n\n{task}{}",
            String::from_iter(offers.iter().filter_map(describe))
        );
        let instructions = include_str!("../../../assets/prompts/judge.md");
        Ok(DraftRequest::new(instructions, material, std::convert::identity, &redactor)
            .keeping_fence())
    });
    let drafter = Drafter {
        selection: judge,
        budget: &env.budget,
        jobs: &env.services.jobs,
        folder: env.project().cwd(),
    };
    match env
        .user
        .interrupts
        .unless_cancelled(async { drafter.write(&request.await?).await })
        .await?
    {
        Ok(opinion) => Some(opinion),
        Err(error) => {
            env.notice(format!("The judge gave no opinion: {error:#}")).await;
            None
        }
    }
}

fn diff_of(offer: &Offer) -> String {
    let file = |file: &crate::protocol::OfferedFile| {
        let diff =
            Diff::new(file.before.as_deref(), file.after.as_deref()).map(|diff| diff.unified());
        format!("{} {}\n{}", file.kind.letter(), file.name.display(), diff.unwrap_or_default())
    };
    offer.files.iter().map(file).collect()
}
