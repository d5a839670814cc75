//! Who gets into a cluster.

use std::path::Path;

use airside::Config;
use airside::testkit::Simulation;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::time::sleep;

use crate::harness::*;
use crate::logs::take_warnings;

fn with_secrets(digits: &[char]) -> Config {
    config().with_list("airside.remote.secret", digits.iter().map(|it| it.to_string().repeat(64)))
}

/// Whether two nodes join within a minute, and what they warn of meanwhile.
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
    assert!(
        !have_joined && warnings.len() == 2 && warnings.iter().all(names_the_cause),
        "{warnings:#?}"
    );
}

#[test]
fn a_secret_is_rotated_in_three_steps_of_which_neighbours_can_meet() {
    let steps = [&['a'][..], &['a', 'b'], &['b', 'a'], &['b']];
    for pair in steps.windows(2) {
        assert_eq!(try_to_join(with_secrets(pair[0]), with_secrets(pair[1])), (true, vec![]));
        assert_eq!(try_to_join(with_secrets(pair[1]), with_secrets(pair[0])), (true, vec![]));
    }
}

#[test]
fn trust_must_be_mutual_and_each_side_says_once_that_it_is_not() {
    for (one, other) in
        [(&['a'][..], &['b'][..]), (&['a'], &['b', 'a']), (&['b', 'a'], &['a']), (&['a'], &[])]
    {
        assert_refused(with_secrets(one), with_secrets(other), &["same cluster secret"]);
    }
}

#[test]
fn a_node_of_another_cluster_is_refused_with_both_names() {
    let named = |name| config().with("airside.cluster.name", name);
    assert_refused(named("shop"), named("b\nank"), &["\"shop\"", "\"b\\nank\""]);
}

#[test]
fn many_strangers_cannot_flood_the_log() {
    take_warnings();
    Simulation::run([0], async |sim| {
        let node = sim.start(&addr(0), builder(with_secrets(&['a']))).await.unwrap();
        for stranger in 1..=30 {
            sim.start(&addr(stranger), builder(with_secrets(&['b']))).await.unwrap();
        }
        sleep(secs(10)).await;
        assert_eq!(node.members().len(), 1);
    });
    assert_eq!(
        take_warnings().iter().filter(|line| line.contains("refused a connection")).count(),
        10
    );
}

fn new_authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// The config of a node whose certificate is for `name`, with its files in `folder`.
fn config_with_certificate(
    folder: &Path,
    authority: &CertifiedIssuer<'_, KeyPair>,
    name: &str,
) -> Config {
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, authority).unwrap();
    let files =
        [("certificate", certificate.pem()), ("key", key.serialize_pem()), ("ca", authority.pem())];
    files.into_iter().fold(config(), |config, (key, pem)| {
        let path = folder.join(format!("{name}.{key}.pem"));
        std::fs::write(&path, pem.replace('\n', "\r\n")).unwrap();
        config.with(&format!("airside.remote.tls.{key}"), path.display())
    })
}

#[test]
fn certificates_must_come_from_the_authority_and_name_the_host() {
    let (folder, ours, theirs) = (tempfile::tempdir().unwrap(), new_authority(), new_authority());
    let node = |authority, name| config_with_certificate(folder.path(), authority, name);
    assert_eq!(try_to_join(node(&ours, "10.0.0.1"), node(&ours, "10.0.0.2")), (true, vec![]));
    assert_refused(node(&ours, "10.0.0.1"), node(&theirs, "10.0.0.2"), &["certificate"]);
    let misnamed = node(&ours, "10.0.0.9").with("airside.cluster.seeds", "");
    assert_refused(misnamed, node(&ours, "10.0.0.2"), &["not valid for name"]);
    let shared =
        node(&ours, "nodes.example").with("airside.remote.tls.server-name", "nodes.example");
    assert_eq!(try_to_join(shared.clone(), shared), (true, vec![]));
}
