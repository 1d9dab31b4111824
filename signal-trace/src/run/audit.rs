//! `audit`: which running services would mishandle a stop. It sends no signal and loads no program.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use signal_trace_ebpf::config::Mark;

use crate::{
    judge::{self, Membership, Policy, Services},
    model::{Audit, Audited, Service},
    observe::{
        host::{self, Examiner},
        supervisors::Supervision,
        targets::Targets,
    },
};

/// A finding must still hold after this long: a program can be between two waits.
const SECOND_LOOK: Duration = Duration::from_millis(50);

/// A main process, with its service if it has one.
type Mains = BTreeMap<u32, Option<Arc<Service>>>;

pub async fn run(targets: &Targets, policy: &Policy) -> Result<Audit> {
    let mut supervision = Supervision::begin(targets.containers.clone());
    let mut selected = BTreeMap::new();
    let mut unmatched =
        host::seed(targets, |pid, flags| Ok(selected.insert(pid, flags).is_none()))?;
    let mut unreached = supervision.settle().await;
    unmatched.extend(supervision.unmatched());

    let mut mains = Mains::new();
    for service in supervision.services() {
        let is_target = |main: &u32| {
            targets.is_whole_host()
                || selected.contains_key(main)
                || targets.containers.select(&service.names)
        };
        if let Some(main) = service.main().filter(is_target) {
            mains.insert(main, Some(Arc::clone(service)));
        }
    }
    // With no supervisor to name one, the topmost process of a cgroup is its main one.
    let is_topmost = |pid| host::parent_of(pid).is_some_and(|it| !selected.contains_key(&it));
    for (&pid, flags) in &selected {
        if flags & Mark::MAIN != 0 || is_topmost(pid) {
            mains.entry(pid).or_default();
        }
    }
    let services = Services::of(policy);
    if targets.is_whole_host() && !services.is_empty() {
        for pid in topmost_members(&services)? {
            mains.entry(pid).or_default();
        }
    }
    mains.remove(&std::process::id());
    // Any supervisor could be that of a process whose service is unknown.
    let any_matters = targets.is_whole_host() || mains.values().any(Option::is_none);
    unreached.retain(|supervisor, _| any_matters || targets.containers.may_select(*supervisor));

    Ok(Audit { services: examine(&mains, policy, &services), unreached, unmatched })
}

/// The processes that belong to a service of the config file, and whose parents do not.
fn topmost_members(services: &Services) -> Result<Vec<u32>> {
    let members: BTreeMap<_, _> = Examiner::new()
        .everyone()?
        .filter_map(|(process, program)| {
            let membership = services.membership(&process, Some(&program), &Membership::default());
            Some((process.id.pid, (process.parent.pid, membership.policy?)))
        })
        .collect();
    let topmost = members.iter().filter(|(_, (parent, own))| {
        members.get(parent).is_none_or(|(_, theirs)| !Arc::ptr_eq(own, theirs))
    });
    Ok(topmost.map(|(pid, _)| *pid).collect())
}

fn examine(mains: &Mains, policy: &Policy, configured: &Services) -> Vec<Audited> {
    let (mut reader, now) = (Examiner::new(), jiff::Timestamp::now());
    let mut look = |pid| {
        let mut examined = reader.examine(pid)?;
        examined.process.service.clone_from(&mains[&pid]);
        Some(judge::audit(&examined, policy, configured, now))
    };
    let mut services: Vec<_> = mains.keys().filter_map(|pid| look(*pid)).collect();
    if services.iter().any(|audited| !audited.findings.is_empty()) {
        std::thread::sleep(SECOND_LOOK);
    }
    for audited in services.iter_mut().filter(|audited| !audited.findings.is_empty()) {
        let again = look(audited.process.id.pid).map(|again| again.findings).unwrap_or_default();
        audited.findings.retain(|finding| again.contains(finding));
    }
    services.sort_by_cached_key(|audited| {
        let worst = audited.findings.first().map(|finding| finding.severity);
        (std::cmp::Reverse(worst), audited.process.heading())
    });
    services
}
