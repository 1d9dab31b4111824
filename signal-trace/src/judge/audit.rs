//! Judges a running process by what a stop would come to.

use jiff::Timestamp;

use super::{
    Membership, Policy, Services,
    adjustments::Circumstances,
    advice::Software,
    causes::{self, ProcessFindings},
    facts::AuditFacts,
    rules, verdict,
};
use crate::model::{Audited, Examined, Runtime, Signal, Subject};

#[must_use]
pub fn audit(examined: &Examined, policy: &Policy, services: &Services, now: Timestamp) -> Audited {
    let Examined { process, sample, awaited } = examined;
    let membership = services.membership(process, sample.program.as_ref(), &Membership::default());
    let policy = membership.policy_or(policy);
    let subject = membership.name(Subject::of(process, sample.program.as_ref(), true));
    let Some(awaited) = *awaited else {
        let doubt = Some("it is another user's, so only root can examine it".into());
        return Audited { process: subject, findings: Vec::new(), doubt, is_readable: false };
    };
    let terms = &process.terms().cloned().unwrap_or_default();
    let declared = policy.declared.iter().next().or(policy.own_signal());
    let signal = declared.or(terms.signal).unwrap_or(Signal::TERM);
    let audit = AuditFacts { process, subject: &subject, sample, awaited, signal, terms };

    let circumstances = Circumstances {
        audit: Some(&audit),
        subject: Some(&subject),
        ..Circumstances::under(policy, now)
    };
    let software = Software::of(process, sample.program.as_ref());
    let evidence = rules::ALL.iter().filter_map(|rule| (rule.foresee)(&audit));
    let mut findings: Vec<_> =
        evidence.map(|it| verdict::finding(&*it, circumstances, &software)).collect();
    causes::link(&mut [ProcessFindings { process, findings: &mut findings }]);
    Audited { doubt: doubt(&audit), process: subject, findings, is_readable: true }
}

/// Why a process with nothing against it may still stop badly.
fn doubt(audit: &AuditFacts<'_>) -> Option<String> {
    if audit.sample.partial {
        return Some("it has too many descendants to search them all for a server".into());
    }
    let signal = audit.signal;
    let runtime = audit.subject.runtime.filter(|_| audit.sample.caught.contains(signal))?;
    matches!(runtime, Runtime::Go | Runtime::Jvm | Runtime::Node).then(|| {
        format!("the {runtime} runtime has a handler for {signal} in any case, so only `check` can judge it")
    })
}
