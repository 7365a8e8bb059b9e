//! Which secrets a tool can read.

use toolrack_core::*;

use crate::fixtures::*;

/// Has every secret but `missing`, and notes who was asked for what.
struct Provider(&'static str, Journal);

#[async_trait]
impl CredentialProvider for Provider {
    async fn get(&self, name: &str) -> Result<Secret> {
        self.1.note(name);
        match name {
            "missing" => Err(Error::new(ErrorKind::CredentialNotFound, "no such secret")),
            _ => Ok(format!("{name} from {}", self.0).into()),
        }
    }
}

fn reading(tool: &str, credential: &'static str) -> FnTool {
    FnTool::new(tool, "", move |(), call| async move {
        Ok(call.credential(credential).await?.expose().to_owned())
    })
}

#[tokio::test]
async fn a_tool_reads_what_it_declared_afresh_on_each_call_and_nothing_else() {
    let asked = Journal::default();
    let rack = Runtime::builder()
        .credentials(Provider("runtime", asked.clone()))
        .agent(Agent::new("a"))
        .tool(reading("honest", "key").with_credential("key"))
        .tool(reading("nosy", "key").with_credential("other"))
        .tool(reading("unlucky", "missing").with_credential("missing"));
    let rack = rack.start().await.unwrap();
    let tools = rack.tools("a").await.unwrap();
    for _ in 0..2 {
        assert_eq!(text_of(&tools, "honest").await, "key from runtime");
    }
    fails(
        tools.call("nosy", no_arguments()).await,
        ErrorKind::CredentialNotDeclared,
        &["`nosy`", "with_credential"],
    );
    fails(
        tools.call("unlucky", no_arguments()).await,
        ErrorKind::CredentialNotFound,
        &[],
    );
    assert_eq!(asked.take(), ["key", "key", "missing"]);
}

#[tokio::test]
async fn a_tools_own_provider_stands_in_for_the_shared_one() {
    let tool = reading("t", "key")
        .with_credential("key")
        .with_credential_provider(Provider("tool", Journal::default()));
    let tools = ToolSet::builder()
        .tool(tool)
        .credentials(Provider("set", Journal::default()));
    assert_eq!(text_of(&tools.build().unwrap(), "t").await, "key from tool");
}

#[tokio::test]
async fn without_a_provider_the_error_says_so() {
    let tools = set_of(reading("t", "key").with_credential("key"));
    fails(
        tools.call("t", no_arguments()).await,
        ErrorKind::CredentialNotFound,
        &["no provider"],
    );
}

#[tokio::test]
async fn a_task_has_no_credentials() {
    let tools = ToolSet::builder()
        .credentials(Provider("set", Journal::default()))
        .build()
        .unwrap();
    let run = tools.run(RunSpec::task("t"), Json::NULL, |run, _| async move {
        run.credential("key").await.map(|_| Output::empty())
    });
    fails(run.await, ErrorKind::CredentialNotDeclared, &[]);
}
