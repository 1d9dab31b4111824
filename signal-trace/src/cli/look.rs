//! The hidden command that does the reading of another process's memory.

#[derive(clap::Args)]
pub struct Look {
    pid: u32,
}

impl Look {
    pub fn run(&self) -> anyhow::Result<u8> {
        serde_json::to_writer(std::io::stdout(), &crate::observe::look::at(self.pid)?)?;
        Ok(0)
    }
}
