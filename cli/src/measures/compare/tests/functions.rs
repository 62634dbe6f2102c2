use super::*;
use crate::snapshot::Functions;

/// Gives each of these its milliseconds of the second.
fn name(process: &mut Process, rows: &[(&str, &str, Activity, u64)]) {
    for &(name, callee, activity, samples) in rows {
        let (name, callee, seconds) = (name.into(), callee.into(), Nanos(samples * 1_000_000));
        process.functions.add(Functions { name, callee, activity, seconds, samples });
    }
}

fn usual(process: &mut Process) {
    let user = [("parse", "", User, 30), ("parse", "memcpy", User, 10), ("look_up", "", User, 10)];
    name(process, &user);
    name(process, &[("reply", "send", NetSend, 300), ("reply", "send", Syscall, 50)]);
}

fn named() -> Server {
    Server { more: usual, ..server() }
}

fn rounded(list: &Option<Vec<Function>>) -> Vec<(&str, f64)> {
    list.iter().flatten().map(|one| (&*one.site.name, (one.seconds * 1e9).round())).collect()
}

#[test]
fn functions_add_up_to_user_and_call_sites_to_the_kernel() {
    let explanation = explain(&[named()]);
    let code = &explanation.runs[0].code;
    assert_eq!(rounded(&code.functions), [("parse", 800.0), ("look_up", 200.0)]);
    assert_eq!(rounded(&code.call_sites), [("reply", 7000.0)]);
    assert!(text(&explanation).contains("send: net_send"));
}

#[test]
fn a_planted_function_comes_first_and_alone() {
    let more = |process: &mut Process| {
        usual(process);
        name(process, &[("rehash", "", User, 15)]);
    };
    let explanation = explain(&[named(), Server { more, ..server() }.with(User, 300)]);
    let changes = explanation.code.function_changes.as_ref().unwrap();
    let told = changes.iter().filter(|change| change.difference.excludes_zero());
    let told = told.map(|it| (&*it.site.name, (it.difference.seconds * 1e9).round()));
    assert_eq!(Vec::from_iter(told), [("rehash", 300.0)]);
    assert_eq!(&*changes[0].site.name, "rehash");
    let text = text(&explanation);
    assert!(text.contains("rehash") && !text.contains("parse"), "{text}");
}

#[test]
fn a_slower_host_changes_no_function() {
    let slowed = Server { seconds: from(200, &[30; 20]), ..named() };
    let CodeChanges { function_changes, call_site_changes } = explain(&[named(), slowed]).code;
    let changes = Vec::from_iter(function_changes.into_iter().chain(call_site_changes).flatten());
    assert_eq!(changes.len(), 3);
    assert!(changes.iter().all(|change| !change.difference.excludes_zero()), "{changes:?}");
}

#[test]
fn a_run_without_functions_has_none_and_says_why() {
    let mut runs = [server().run(), named().run()];
    runs[0].period.unavailable.insert("functions".into(), "not in this file".into());
    name_runs(&mut runs, &[], 0);
    let explanation = Explanation::of(&runs);
    let json = serde_json::to_value(&explanation).unwrap();
    assert!(json["runs"][0]["functions"].is_null() && json["function_changes"].is_null());
    assert_eq!(json["runs"][1]["functions"][0]["name"], "parse");
    assert!(explanation.notes.contains(&"A has no functions: not in this file.".into()));
}
