use crate::project::{Project, finish};

#[tokio::test]
async fn every_help_page_has_an_example() {
    let project = Project::empty();
    let (mut waiting, mut pages) = (vec![String::new()], 0);
    while let Some(command) = waiting.pop() {
        let words: Vec<_> = command.split_whitespace().chain(["--help"]).collect();
        let page = project.run(&words).await.exits(0).stdout;
        assert!(page.contains("Examples:\n  toolrack "), "{page}");
        let listed = page.lines().skip_while(|line| *line != "Commands:").skip(1);
        let listed = listed.take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !matches!(*name, "" | "help"));
        waiting.extend(names.map(|name| format!("{command} {name}")));
        pages += 1;
    }
    assert!(pages > 20, "only {pages} pages were found");
}

#[tokio::test]
async fn each_shell_has_completions_and_bash_can_use_its_own() {
    let project = Project::empty();
    for (shell, mark) in [
        ("zsh", "#compdef toolrack"),
        ("fish", "complete -c toolrack"),
        ("bash", "complete -F"),
    ] {
        let script = project.run(&["completions", shell]).await.exits(0).stdout;
        assert!(
            script.contains(mark) && script.contains("connector"),
            "{shell}"
        );
        project.write(shell, script);
    }
    let typing = "source ./bash; COMP_WORDS=(toolrack appr); COMP_CWORD=1; \
        _toolrack toolrack appr toolrack; echo $COMPREPLY";
    let bash = project.other_command("/bin/bash", &["-c", typing]).spawn();
    assert_eq!(finish(bash.unwrap()).await.exits(0).stdout, "approvals\n");
}

#[tokio::test]
async fn the_schema_needs_no_config() {
    let schema = Project::empty().run(&["schema"]).await.exits(0).json();
    assert!(schema["properties"]["servers"].is_object(), "{schema}");
}
