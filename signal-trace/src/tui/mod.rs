pub fn restore_terminal() {}
pub async fn run(
    _: &mut crate::live::Session,
    _: Option<std::io::PipeReader>,
    _: bool,
) -> anyhow::Result<crate::model::Summary> {
    anyhow::bail!("use --plain")
}
