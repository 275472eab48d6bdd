//! `/commit`: draft a message for what is staged, and commit once it is accepted.

use anyhow::{Result, bail};

use super::Agent;
use crate::git::Writer;
use crate::model::Request;
use crate::pipeline::gate;
use crate::protocol::{Answer, Event, Message, Proposal, Review};
use crate::util::blocking;

const MAX_MESSAGE: usize = 16 << 10;

impl Agent {
    pub(super) async fn commit(&mut self) -> Result<()> {
        if gate::refusal_in(self.link.mode()).is_some() {
            bail!("Committing needs agent mode.");
        }
        let (project, jobs) = (self.history.project.clone(), self.pipeline.jobs.clone());
        let repository = Writer::open(project, jobs.clone())?;
        let commit = blocking(move || repository.prepare_commit(false)).await?;
        self.follow_model()?;
        let cancel = self.link.cancellation();
        let drafted = async {
            self.check_caps().await?;
            if let Some(member) = self.desk.with() {
                return self.draft_with(member, &commit.draft_request, MAX_MESSAGE).await;
            }
            let material =
                commit.draft_request.material_within(self.model.capabilities().await.window);
            let request = Request {
                system: commit.draft_request.instructions.into(),
                tools: [].into(),
                messages: vec![Message::user(material).into()],
            };
            Ok(self.ask_aside(request, MAX_MESSAGE).await?.whole_text()?)
        };
        let Some(draft) = cancel.run_until_cancelled(drafted).await else { return Ok(()) };
        let draft = commit.draft_request.tidy(&draft?);

        self.link.notice(commit.stat.trim_end()).await;
        let proposal = Proposal::Draft(draft.clone());
        let review = |id| Event::Review(Review::plain(id, "Commit with this message?", proposal));
        let Ok(Answer::Accept { amended, .. }) = self.link.ask(review).await else {
            self.link.notice("Nothing was committed.").await;
            return Ok(());
        };
        let message = amended.map_or(draft, |text| String::from_utf8_lossy(&text).into_owned());
        let text = message.clone();
        let (launch, _message_file) = blocking(move || commit.launch(&text)).await?;
        let job = jobs.start(launch)?;
        let Some(exit) = cancel.run_until_cancelled(job.exited()).await else {
            job.stop().await;
            return Ok(());
        };
        let said = job.capture().text;
        if exit != crate::process::Exit::Code(0) {
            bail!("git did not commit ({exit}). {}\nThe message was:\n{message}", said.trim());
        }
        self.link.notice(said.trim()).await;
        Ok(())
    }
}
