//! The report as one page.

pub(super) fn write(report: &super::Report, out: &mut impl std::io::Write) -> std::io::Result<()> {
    super::text::write(report, out)
}
