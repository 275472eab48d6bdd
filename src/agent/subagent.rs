//! Read-only copies of the agent, each with a context of its own.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use futures::StreamExt;
use tokio::sync::Mutex;

use super::Agent;
use super::request::size;
use crate::model::Request;
use crate::pipeline::Pipeline;
use crate::pipeline::link::{Link, Outlet};
use crate::protocol::{Message, Mode, Reply, ToolResult};
use crate::tools::{Context, Outcome, Signal};
use crate::util::text;

const AT_ONCE: usize = 4;
const MAX_REQUESTS: usize = 30;
const MAX_REPLY: usize = 256 << 10;
const BRIEF: &str = "<belay>Another agent asks you this. You can only read. Find out, then answer \
    briefly, with paths and line numbers.</belay>";

impl Agent {
    /// Gives an outcome for each task, in order.
    pub(super) async fn scout(&mut self, tasks: Vec<String>) -> Vec<Outcome> {
        let context = Context { reads: Arc::default(), ..self.tool_context().await };
        // Nobody hears it, and it can ask nobody.
        let link = Link::new(Outlet::closed(), false, Mode::Ask, self.link.approval());
        let pipeline = Pipeline { link: link.clone(), ..self.pipeline.clone() };
        let (count, agent) = (tasks.len(), Mutex::new(self));
        let scouts: Vec<_> =
            tasks.into_iter().map(|task| explore(&agent, &pipeline, &context, task)).collect();
        let all = futures::stream::iter(scouts).buffered(AT_ONCE);
        let all = all.map(|found| found.unwrap_or_else(|error| Outcome::error(&error))).collect();
        let mut all = std::pin::pin!(all);
        let found = context.cancel.run_until_cancelled(&mut all).await;
        found.unwrap_or_else(|| vec![Outcome::failed("The user stopped this.", "stopped"); count])
    }
}

async fn explore(
    agent: &Mutex<&mut Agent>,
    pipeline: &Pipeline,
    context: &Context,
    task: String,
) -> Result<Outcome> {
    let (model, system, origin) = {
        let agent = agent.lock().await;
        let system = agent.conversation.system().cloned().unwrap_or_default();
        (agent.model.clone(), system, agent.origin(String::new()))
    };
    let tools = pipeline.registry.specs(model.capabilities().await.window);
    let mut messages = vec![Arc::new(Message::user(format!("{BRIEF}\n{task}")))];
    for requests in 1..=MAX_REQUESTS {
        ensure!(!agent.lock().await.is_spent()?, "the budget was spent before it had an answer");
        let request =
            Request { system: system.clone(), tools: tools.clone(), messages: messages.clone() };
        let (input, collected) = (size(&request), model.collect(request, MAX_REPLY).await);
        agent.lock().await.charge_aside(input, &collected).await?;
        let completion = collected.ending?.context("its reply had no end")?;
        let Reply { text, calls, .. } = completion.reply.clone();
        if let Some(failure) = completion.stop.failure().filter(|_| calls.is_empty()) {
            bail!(failure);
        }
        messages.push(Arc::new(Message::Assistant(completion.reply)));

        let mut answer = calls.is_empty().then_some(text);
        for call in calls {
            let Outcome { mut ok, mut output, truncated, signal, charge, .. } =
                pipeline.call(&call, context.clone(), origin.clone()).await;
            agent.lock().await.charge_for_call(charge).await?;
            match signal {
                Some(Signal::Finish { answer: summary }) => answer = Some(summary),
                Some(_) => (ok, output) = (false, "That tool is not yours to use.".to_owned()),
                None => {}
            }
            messages.push(Arc::new(Message::Tool(ToolResult {
                id: call.id,
                ok,
                output,
                truncated,
            })));
        }
        if let Some(answer) = answer {
            return Ok(super::relay::report(
                answer,
                text::count(requests, "request"),
                context.budget,
            ));
        }
    }
    bail!("it had no answer after {MAX_REQUESTS} requests. Give it a smaller task")
}
