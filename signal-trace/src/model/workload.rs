//! What stays of a service's name from one rollout to the next.

use std::{ops::RangeInclusive, sync::LazyLock};

use regex::Regex;

use super::{Name, ServiceNames};

/// Kubernetes cuts what it makes a pod's name from to this, and adds five random letters.
const LONGEST_STEM: usize = 58;

impl ServiceNames {
    /// Its name across rollouts: "shop/api web" for "shop/api-7d9f6c5b8-x2kqv web".
    #[must_use]
    pub fn workload(&self) -> Name {
        let pod = self.pod.as_ref().map(|pod| owner_of(pod.raw()).into());
        // Each pod has a sandbox with no name, and each connection to a socket may have a unit.
        let container = match (&self.container, &self.container_id) {
            (Some(name), _) if pod.is_none() => Some(service_of(name)),
            (None, Some(_)) => Some("(unnamed)".into()),
            (name, _) => name.clone(),
        };
        let unit = self.unit.as_ref().map(|unit| match unit.raw().split_once('@') {
            Some((template, instance)) if is_a_connection(instance) => {
                format!("{template}@.service").as_str().into()
            }
            _ => unit.clone(),
        });
        Self { unit, container, pod, ..self.clone() }.to_string().as_str().into()
    }
}

/// systemd names such an instance with a count, and then the peer.
fn is_a_connection(instance: &str) -> bool {
    instance.split_once('-').is_some_and(|(count, _)| count.parse::<u32>().is_ok())
        && instance.matches('-').count() > 1
}

/// A container's name without what Swarm, ECS or Nomad adds for each task.
fn service_of(container: &Name) -> Name {
    static TASK: LazyLock<Regex> = LazyLock::new(|| {
        let swarm = r"(.+)\.(?:[0-9]+|[0-9a-z]{25})\.[0-9a-z]{25}";
        let ecs = r"(ecs-.+?)-[0-9]+(-.+)-[0-9a-f]{18,20}";
        let nomad = r"(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
        Regex::new(&format!("^(?:{swarm}|{ecs}|{nomad})$")).expect("a valid pattern")
    });
    TASK.replace(container.raw(), "$1$2$3$4").as_ref().into()
}

/// Controllers end a pod's name with five random letters. Before those, a Deployment puts the hash
/// of its template and a cron job its minute, as far as there is room.
fn owner_of(pod: &str) -> &str {
    let is_of = |text: &str, letters: &str| text.chars().all(|it| letters.contains(it));
    let parts = pod.split_at_checked(pod.len().saturating_sub(5));
    let Some((stem, _)) = parts.filter(|(_, last)| is_of(last, "bcdfghjklmnpqrstvwxz2456789"))
    else {
        return pod;
    };
    let (owner, hash, minute) = match stem.strip_suffix('-') {
        Some(owner) => (owner, 6..=10, 8..=8),
        None if stem.len() == LONGEST_STEM => (stem, 1..=10, 1..=8),
        None => return pod,
    };
    let without = |lengths: RangeInclusive<usize>, letters| {
        let (name, last) = owner.rsplit_once('-')?;
        (lengths.contains(&last.len()) && is_of(last, letters)).then_some(name)
    };
    without(hash, "456789bcdf").or(without(minute, "0123456789")).unwrap_or(owner)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_workload_outlasts_its_pods() {
        for (pod, workload) in [
            ("api-7d9f6c5b8-x2kqv", "shop/api web"),
            ("nightly-backup-29981520-w8m4z", "shop/nightly-backup web"),
            ("node-dns-x2kqv", "shop/node-dns web"),
            ("db-0", "shop/db-0 web"),
            ("kube-proxy", "shop/kube-proxy web"),
        ] {
            let [namespace, pod, container] = ["shop", pod, "web"].map(|name| Some(name.into()));
            let names = ServiceNames { container, pod, namespace, ..ServiceNames::default() };
            assert_eq!(names.workload().raw(), workload);
        }
    }

    #[test]
    fn what_comes_and_goes_with_each_use_is_one_workload() {
        let unit =
            |name: &str| ServiceNames { unit: Some(name.into()), ..Default::default() }.workload();
        assert_eq!(unit("sshd@7-10.0.0.1:22-10.0.0.9:5110.service").raw(), "sshd@.service");
        assert_eq!(unit("queue@7.service").raw(), "queue@7.service");
        let sandbox = ServiceNames { container_id: Some("3f4e".into()), ..Default::default() };
        assert_eq!(sandbox.workload().raw(), "(unnamed)");
    }

    #[test]
    fn a_task_is_named_for_its_service() {
        for (container, workload) in [
            ("shop_api.2.x4kq0v7m1c9z3b8n5r6t2w0yd", "shop_api"),
            ("agent.q8r1m0v3k5z7c2b9n4t6w1yxe.x4kq0v7m1c9z3b8n5r6t2w0yd", "agent"),
            ("ecs-shop-41-api-c2d0a4e8f1b39ac7d601", "ecs-shop-api"),
            ("api-6f1c2a9e-3b7d-4e05-9a41-0c8d5e2f7b63", "api"),
            ("shop-api-1", "shop-api-1"),
            ("api.v2.blue", "api.v2.blue"),
        ] {
            let names = ServiceNames { container: Some(container.into()), ..Default::default() };
            assert_eq!(names.workload().raw(), workload);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(15),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_pods_of_one_owner_have_one_name_however_long(
            owner in "[a-z]{1,66}(-api)?",
            revisions in prop_oneof![
                proptest::array::uniform2("[4-9bcdf]{8,10}-"),
                proptest::array::uniform2("29[0-9]{6}-"),
                Just([String::new(), String::new()]),
            ],
            endings in proptest::array::uniform2("[bcdfghjklmnpqrstvwxz24-9]{5}"),
        ) {
            for (revision, ending) in revisions.iter().zip(endings) {
                let pod = format!("{:.LONGEST_STEM$}{ending}", format!("{owner}-{revision}"));
                let expected = format!("{owner:.LONGEST_STEM$}");
                prop_assert_eq!(owner_of(&pod), expected.trim_end_matches('-'));
            }
        }
    }
}
