//! What holds for every rule.

use super::{ALL, named, of};

#[test]
fn each_has_a_file_of_its_name_with_tests_in_it() {
    for rule in ALL {
        let file = rule.kind.name.replace('-', "_");
        let path = format!("{}/src/judge/rules/{file}.rs", env!("CARGO_MANIFEST_DIR"));
        assert!(
            std::fs::read_to_string(&path).is_ok_and(|text| text.contains("#[test]")),
            "{path}"
        );
    }
}

#[test]
fn no_finding_is_a_cause_of_its_own_cause() {
    for rule in ALL {
        let mut causes = rule.causes.to_vec();
        for _ in ALL {
            assert!(!causes.contains(&rule.kind), "{}", rule.kind);
            causes = causes.iter().flat_map(|cause| of(cause).causes).copied().collect();
            causes.sort();
            causes.dedup();
        }
    }
}

#[test]
fn names_read_as_people_type_them() {
    assert_eq!(named(" Swallowed_Repeat").map(|rule| rule.kind.name), Ok("swallowed-repeat"));
    assert!(named("swallowed").is_err_and(|error| error.contains("swallowed-repeat")));
}
