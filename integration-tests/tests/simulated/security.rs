//! Secrets, cluster names and certificates decide which nodes may join a cluster.

use std::path::Path;
use std::time::UNIX_EPOCH;

use airside::Config;
use airside::testkit::Simulation;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::time::sleep;

use crate::harness::*;
use crate::logs::take_warnings;

fn with_secrets(digits: &[char]) -> Config {
    config()
        .with_list("airside.remote.secret", digits.iter().map(|digit| digit.to_string().repeat(64)))
}

/// Runs two nodes for a minute. Returns whether they have joined, and the warnings they logged.
fn try_to_join(one: Config, other: Config) -> (bool, Vec<String>) {
    let mut have_joined = false;
    take_warnings();
    Simulation::run([0], async |sim| {
        let one = sim.start(&addr(0), builder(one.clone())).await.unwrap();
        let other = sim.start(&addr(1), builder(other.clone())).await.unwrap();
        sleep(secs(60)).await;
        assert_eq!(one.members().len(), other.members().len());
        have_joined = are_one_cluster(&[one, other]);
    });
    (have_joined, take_warnings())
}

#[track_caller]
fn assert_refused(one: Config, other: Config, words: &[&str]) {
    let (have_joined, warnings) = try_to_join(one, other);
    let names_the_cause = |line: &String| words.iter().all(|word| line.contains(word));
    assert!(!have_joined, "{warnings:#?}");
    assert_eq!(warnings.len(), 2, "{warnings:#?}");
    assert!(warnings.iter().all(names_the_cause), "{warnings:#?}");
}

#[test]
fn nodes_at_adjacent_steps_of_a_secret_rotation_can_join() {
    let steps = [&['a'][..], &['a', 'b'], &['b', 'a'], &['b']];
    for pair in steps.windows(2) {
        assert_eq!(try_to_join(with_secrets(pair[0]), with_secrets(pair[1])), (true, vec![]));
        assert_eq!(try_to_join(with_secrets(pair[1]), with_secrets(pair[0])), (true, vec![]));
    }
}

#[test]
fn nodes_without_mutual_trust_cannot_join_and_each_warns_once() {
    for (one, other) in
        [(&['a'][..], &['b'][..]), (&['a'], &['b', 'a']), (&['b', 'a'], &['a']), (&['a'], &[])]
    {
        assert_refused(with_secrets(one), with_secrets(other), &["same cluster secret"]);
    }
}

#[test]
fn a_node_of_another_cluster_is_refused_and_the_warning_names_both_clusters() {
    let named = |name| config().with("airside.cluster.name", name);
    assert_refused(named("shop"), named("b\nank"), &["\"shop\"", "\"b\\nank\""]);
}

#[test]
fn many_refused_nodes_cannot_flood_the_log() {
    take_warnings();
    Simulation::run([0], async |sim| {
        let node = sim.start(&addr(0), builder(with_secrets(&['a']))).await.unwrap();
        for index in 1..=30 {
            sim.start(&addr(index), builder(with_secrets(&['b']))).await.unwrap();
        }
        sleep(secs(10)).await;
        assert_eq!(node.members().len(), 1);
    });
    let warnings = take_warnings();
    assert_eq!(warnings.iter().filter(|line| line.contains("refused a connection")).count(), 10);
}

fn new_authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Writes a certificate for `name` into `folder`, and returns a config that uses it.
fn config_with_certificate(
    folder: &Path,
    authority: &CertifiedIssuer<'_, KeyPair>,
    name: &str,
) -> Config {
    config_with_expiry(folder, authority, name, 365)
}

/// Does the same, for a certificate that expires in `days` and a half.
fn config_with_expiry(
    folder: &Path,
    authority: &CertifiedIssuer<'_, KeyPair>,
    name: &str,
    days: i64,
) -> Config {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    let end = now.strict_add_signed((2 * days + 1) * 12 * 3600);
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + secs(end);
    let certificate = params.signed_by(&key, authority).unwrap();
    let files =
        [("certificate", certificate.pem()), ("key", key.serialize_pem()), ("ca", authority.pem())];
    let mut config = config();
    for (setting, pem) in files {
        let path = folder.join(format!("{name}.{setting}.pem"));
        std::fs::write(&path, pem.replace('\n', "\r\n")).unwrap();
        config = config.with(&format!("airside.remote.tls.{setting}"), path.display());
    }
    config
}

#[test]
fn certificates_must_come_from_the_authority_and_name_the_host() {
    let folder = tempfile::tempdir().unwrap();
    let ours = new_authority();
    let theirs = new_authority();
    let node = |authority, name| config_with_certificate(folder.path(), authority, name);
    assert_eq!(try_to_join(node(&ours, "10.0.0.1"), node(&ours, "10.0.0.2")), (true, vec![]));
    assert_refused(node(&ours, "10.0.0.1"), node(&theirs, "10.0.0.2"), &["certificate"]);
    let misnamed = node(&ours, "10.0.0.9").with("airside.cluster.seeds", "");
    assert_refused(misnamed, node(&ours, "10.0.0.2"), &["not valid for name"]);
    let shared =
        node(&ours, "nodes.example").with("airside.remote.tls.server-name", "nodes.example");
    assert_eq!(try_to_join(shared.clone(), shared), (true, vec![]));
}

#[test]
fn an_expired_certificate_fails_the_start_and_one_that_expires_soon_is_named_once() {
    let folder = tempfile::tempdir().unwrap();
    let authority = new_authority();
    let expiring_in = |days| config_with_expiry(folder.path(), &authority, "10.0.0.1", days);
    take_warnings();
    Simulation::run([0], async |sim| {
        let error = sim.start(&addr(0), builder(expiring_in(-4))).await.unwrap_err();
        assert!(error.is_config() && error.to_string().contains("expired 3 days ago"), "{error}");
        let _node = sim.start(&addr(0), builder(expiring_in(5))).await.unwrap();
        sleep(secs(60)).await;
    });
    let warnings = take_warnings();
    assert!(warnings.len() == 1 && warnings[0].contains("expires in 5 days"), "{warnings:#?}");
}

#[test]
fn renewed_certificates_are_used_without_a_restart_and_broken_files_are_not() {
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (new_authority(), new_authority());
    let write = |authority, name| config_with_certificate(folder.path(), authority, name);
    take_warnings();
    Simulation::run([0], async |sim| {
        let mut nodes = vec![sim.start(&addr(0), builder(write(&old, "10.0.0.1"))).await.unwrap()];
        std::fs::write(folder.path().join("10.0.0.1.key.pem"), "half a file").unwrap();
        sleep(secs(60)).await;
        nodes.push(sim.start(&addr(1), builder(write(&old, "10.0.0.2"))).await.unwrap());
        within(secs(5), "the old certificate still works", || are_one_cluster(&nodes)).await;
        let warnings = take_warnings();
        assert!(warnings.len() == 1 && warnings[0].contains("keeps its present"), "{warnings:#?}");

        write(&old, "10.0.0.1");
        std::fs::write(folder.path().join("10.0.0.1.ca.pem"), new.pem()).unwrap();
        sleep(secs(15)).await;
        assert!(take_warnings().concat().contains("peers would refuse the new certificate"));

        let mut changes = MemberChanges::subscribe(&nodes);
        write(&new, "10.0.0.1");
        write(&new, "10.0.0.2");
        sleep(secs(15)).await;
        assert_eq!(changes.take(), []);
        nodes.push(sim.start(&addr(2), builder(write(&new, "10.0.0.3"))).await.unwrap());
        within(secs(5), "a node of the new authority joins", || are_one_cluster(&nodes)).await;
    });
}
