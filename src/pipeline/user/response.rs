//! Summing up the user's answer to a review, for the chat.

use crate::project::diff::Diff;
use crate::protocol::{Answer, FileEdit, PartChoice, Proposal, Response, Taken};

/// What `answer` took of `proposal`.
pub fn response_to(proposal: &Proposal, answer: &Answer) -> Response {
    let (taken, remark) = match answer {
        Answer::Accept { amended: Some(amended), comment, .. } => {
            (taken_of(proposal.parts(), &[PartChoice::Amend(amended.clone())]), comment.clone())
        }
        Answer::AcceptParts { parts, comment, .. } => {
            (taken_of(proposal.parts(), parts), comment.clone())
        }
        Answer::Accept { comment, .. } => (Taken::All, comment.clone()),
        Answer::AcceptAndSave => (Taken::All, None),
        Answer::Land { picks, .. } => match proposal {
            Proposal::Landing(landing) if landing.picks != *picks => (Taken::Edited, None),
            _ => (Taken::All, None),
        },
        Answer::Reject { reason } => (Taken::Nothing, reason.clone()),
        Answer::Text(_) | Answer::Resolve => (Taken::Nothing, None),
    };
    Response { taken, remark }
}

fn taken_of(parts: &[Proposal], choices: &[PartChoice]) -> Taken {
    if choices.iter().all(|choice| *choice == PartChoice::Accept) {
        return Taken::All;
    }
    let (mut kept, mut of) = (0, 0);
    for (part, choice) in parts.iter().zip(choices) {
        let diff = match part {
            Proposal::Edit(FileEdit { before, after, .. }) => {
                Diff::new(before.as_deref(), after.as_deref())
            }
            _ => None,
        };
        let hunks = diff.as_ref().map_or(1, |diff| diff.hunks.len().max(1));
        of += hunks;
        kept += match (choice, part) {
            (PartChoice::Accept, _) => hunks,
            (PartChoice::Reject, _) => 0,
            (PartChoice::Amend(line), Proposal::Command { .. }) => {
                return Taken::Command(String::from_utf8_lossy(line).trim().to_owned());
            }
            (PartChoice::Amend(content), _)
                if let Some(applied) = diff.and_then(|diff| diff.hunks_in(content)) =>
            {
                applied.into_iter().filter(|&is_applied| is_applied).count()
            }
            (PartChoice::Amend(_), _) => return Taken::Edited,
        };
    }
    match kept {
        0 => Taken::Nothing,
        _ if kept == of => Taken::All,
        _ => Taken::Hunks { kept, of },
    }
}
