pub fn run(_: &std::path::Path) -> anyhow::Result<std::path::PathBuf> {
    todo!()
}
